"""What a reader finds in a file, and how that becomes a Geometry."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from isp import checks
from isp.physics.geometry import SAME_PLACE, SPEED_OF_LIGHT, Geometry
from isp.physics.media import at_frequencies

# Arguments of Geometry in SI units, `wavelength` always an array (F,). Any may be missing.
# Receivers that turn with the source add `slots`, their indices (S, count) among `receivers`.
Setup = dict[str, Any]
FACTS = {"sources", "receivers", "plane_waves", "amplitude", "polarisation", "time_convention"}
PIXELS = 64
TOLERANCE = 1e-3  # relative; lets c = 3e8 m/s and rounded positions pass


@dataclass
class Recording:
    """Fields (F, S, R) under exp(-iwt), before calibration, zero outside the set-up's mask."""

    setup: Setup  # its `mask` is (F, S, R) and its `background` (F,), NaN where it is not known
    field: np.ndarray
    total: bool = False  # whether `field` is the total field, or else the scattered one
    e_inc: np.ndarray | None = None

    @property
    def phaseless(self) -> bool:
        """Whether the fields are linear magnitudes."""
        return not np.iscomplexobj(self.field)


def merge(found: Setup, given: Setup) -> Setup:
    """A file's set-up, completed by the `geometry` option's, which must not contradict it."""
    for name in found.keys() & given.keys() & FACTS:
        a, b = np.asarray(found[name]), np.asarray(given[name])
        if a.shape != b.shape:
            raise ValueError(f"the file has {len(a)} {name}, but the geometry has {len(b)}")
        if a != b if a.dtype.kind == "U" else abs(a - b).max() > TOLERANCE * abs(a).max():
            raise ValueError(f"the file and the geometry disagree on {name}")
    setup = found | given | {key: found[key].copy() for key in found.keys() & {"wavelength"}}
    shape, wavelengths = data_shape(setup), setup["wavelength"]
    shared = np.argsort(-wavelengths)  # the file's frequencies that the geometry speaks of
    if "wavelength" in given:
        shared = np.array([match(wavelengths, SPEED_OF_LIGHT / w) for w in given["wavelength"]])
        wavelengths[shared] = given["wavelength"]
    found = found if "background" in setup else found | {"background": 1.0}
    ours = _backgrounds(found, wavelengths, np.arange(shape[0]))
    theirs = _backgrounds(given, wavelengths, shared)
    if (abs(ours - theirs) > TOLERANCE * abs(ours)).any():
        raise ValueError("the file and the geometry disagree on background")
    setup["background"] = np.where(np.isnan(theirs), ours, theirs)
    setup["mask"] = np.broadcast_to(found.get("mask", True), shape).copy()
    if (mask := given.get("mask", setup["mask"][0] | True)).shape[-2:] != shape[1:]:
        raise ValueError(f"the geometry's mask has shape {mask.shape}, but the data {shape[1:]}")
    setup["mask"][shared] &= mask
    return setup


def _backgrounds(setup: Setup, wavelengths: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """The background (F,), whose list of values, if it has one, is for the indices `listed`."""
    values, medium = np.full(len(wavelengths), np.nan, complex), setup.get("background", np.nan)
    if callable(medium) or len(np.unique(medium)) == 1:
        values[:] = medium(SPEED_OF_LIGHT / wavelengths) if callable(medium) else np.unique(medium)
    else:
        values[listed] = at_frequencies("background", medium, tuple(wavelengths[listed]))
    return values


def data_shape(setup: Setup) -> tuple[int, int, int]:
    """(F, S, R) of a set-up, which must be complete."""
    lighting = "plane_waves" if "plane_waves" in setup else "sources"
    needed = {"wavelength": "frequency", lighting: lighting, "receivers": "receivers"}
    if missing := [word for name, word in needed.items() if name not in setup]:
        ask = f"describe the set-up in geometry=FILE.yaml, or state variables=[{missing[0]}:NAME]"
        raise ValueError(f"found no {', '.join(missing)}: {ask}")
    frequencies, sources, receivers = (len(setup[name]) for name in needed)
    checks.fits_memory("the scattered field", 64 * frequencies * sources * receivers)
    return frequencies, sources, receivers


def same_place(setup: Setup) -> np.ndarray:
    """(S, R), true where a source and a receiver are one antenna."""
    sources = setup.get("sources", np.full((data_shape(setup)[1], 2), np.inf))
    distance = np.linalg.norm(sources[:, None] - setup["receivers"], axis=2)
    return distance <= SAME_PLACE * np.abs(setup["receivers"]).max()


def spread(setup: Setup, values: np.ndarray) -> np.ndarray:
    """Move (..., S, R) values at receivers that turn with the source to the fixed positions."""
    if (slots := setup.get("slots")) is None:
        return values
    if values.shape[-2:] != slots.shape:
        raise ValueError(f"expected {slots.shape} sources and receivers, got {values.shape}")
    result = np.zeros((*values.shape[:-1], len(setup["receivers"])), values.dtype)
    result[..., np.arange(len(slots))[:, None], slots] = values
    return result


def build_geometry(setup: Setup, frequencies: Any) -> tuple[Geometry, np.ndarray]:
    """The geometry at the chosen frequencies, ascending, and their indices in a merged set-up."""
    if "size" not in setup:
        raise ValueError("state the side of the square to image, in metres, as in size=0.2")
    chosen = choose(setup["wavelength"], frequencies)
    values = {field.name: setup[field.name] for field in fields(Geometry) if field.name in setup}
    for name in ("wavelength", "mask", "background"):
        values[name] = setup[name][chosen if len(chosen) > 1 else chosen[0]]
    values.setdefault("pixels", PIXELS)
    geometry = Geometry(**values)
    if not 0.01 <= (across := geometry.size * abs(geometry.wavenumber) / (2 * np.pi)) <= 500:
        ask = "check size, length_unit and frequency_unit"
        raise ValueError(
            f"a domain of {geometry.size:g} m is {across:.2g} wavelengths across: {ask}"
        )
    return geometry, chosen


def choose(wavelengths: np.ndarray, frequencies: Any) -> np.ndarray:
    """Indices of `frequencies` (None for all) among `wavelengths`, ascending in frequency."""
    if len(np.unique(wavelengths)) < len(wavelengths):
        raise ValueError(f"a frequency is repeated among {_gigahertz(wavelengths)}")
    if frequencies is None:
        return np.argsort(-wavelengths)
    if not (chosen := {match(wavelengths, value) for value in checks.listed(frequencies)}):
        raise ValueError(f"frequencies is empty; there are {_gigahertz(wavelengths)}")
    return np.array(sorted(chosen, key=lambda n: -wavelengths[n]))


def match(wavelengths: np.ndarray, frequency: Any) -> int:
    """The index among `wavelengths` of a frequency in GHz or Hz."""
    hertz = checks.positive("frequencies", frequency) * np.array([[1], [1e9]])
    error = np.abs(wavelengths * hertz / SPEED_OF_LIGHT - 1).min(axis=0)
    if error.min() > TOLERANCE:
        raise ValueError(f"no frequency {frequency:g}; there are {_gigahertz(wavelengths)}")
    return int(error.argmin())


def _gigahertz(wavelengths: np.ndarray) -> str:
    values = [f"{value:.6g}" for value in np.sort(SPEED_OF_LIGHT / wavelengths / 1e9)]
    return ", ".join(values if len(values) < 20 else [*values[:3], "...", values[-1]]) + " GHz"
