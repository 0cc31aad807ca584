"""The set-up that a measurement file or a geometry YAML describes."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp import checks
from isp.data.readers import names
from isp.data.readers.contents import Contents, open_contents
from isp.data.readers.recording import Setup, match
from isp.physics.geometry import SPEED_OF_LIGHT, Geometry
from isp.physics.physics import Physics

ARC = ("count", "radius", "start", "span", "step", "relative")
KEYS = ("sources", "plane_waves", "receivers", "mask", *names.SETTINGS)
POSITION_TOLERANCE = 1e-3  # of an antenna's distance from the origin


def given_setup(geometry: Geometry | str | Path | None, stated: dict[str, Any]) -> Setup:
    """The set-up of the `geometry` option."""
    if geometry is None:
        return {}
    if isinstance(geometry, Geometry | Physics):
        setup = {key: getattr(geometry, key) for key in KEYS if hasattr(geometry, key)}
        setup["wavelength"] = np.array(geometry.wavelengths)
        setup["mask"] = None if geometry.mask.all() else geometry.mask
        return {key: value for key, value in setup.items() if value is not None}
    if not isinstance(geometry, str | Path):
        raise ValueError(f"geometry must be the path of a YAML file, got {geometry!r:.60}")
    with open_contents(geometry, {}) as contents:
        for key in contents.loaders:
            outer, _, inner = key.partition(".")
            word, known = (inner, ARC) if inner else (outer, KEYS)
            if names.parse(word).name not in known or names.parse(outer).name not in KEYS:
                close = get_close_matches(word.lower(), known) or known
                raise ValueError(f"unknown key {key}; expected {' or '.join(close)}")
        defaults = {"length_unit": "m", "frequency_unit": None, "time_convention": None}
        for key, default in defaults.items():
            contents.stated[key] = contents.setting(key) or stated.get(key) or default
        setup = read_setup(contents)
        if "mask" in contents:
            mask = flags("mask", contents.numbers("mask"))
            setup["mask"] = spread(setup, mask) if "slots" in setup else mask
        if convention := contents.setting("time_convention"):
            setup["time_convention"] = convention
        return setup


def read_setup(contents: Contents) -> Setup:
    """All that is not a mask or a table's column."""

    def holds(name: str) -> bool:
        return name in contents and not contents.is_column(name)

    names.check_polarisation(contents.setting("polarisation"))
    setup: Setup = {}
    if holds("frequency") or holds("wavelength"):
        setup["wavelength"] = wavelengths(contents)
    if holds("size"):
        setup["size"] = _single(contents, "size", contents.lengths("size"))
    if holds("pixels"):
        setup["pixels"] = _whole(contents, "pixels")
    if holds("kernel"):
        setup["kernel"] = contents.setting("kernel").lower()
    for name in filter(holds, ("background", "amplitude")):
        value = complex(_single(contents, name, contents.numbers(name)))
        if value.imag and names.is_engineering(contents.setting("time_convention") or "physics"):
            # Loss is unambiguous, whichever sign it was written with.
            value = complex(value.real, abs(value.imag) if name == "background" else -value.imag)
        setup[name] = value
    if holds("plane_waves"):
        setup["plane_waves"] = angles(contents, "plane_waves").ravel()
    elif (arc := contents.within("plane_waves")).loaders:
        setup["plane_waves"] = _arc_angles(arc)
    for name in ("sources", "receivers"):
        if holds(f"{name[:-1]}_x"):
            setup[name] = coordinates(contents, name)
        elif holds(name):
            setup[name] = _positions(contents, name)
        elif (arc := contents.within(name)).loaders:
            setup |= _on_arc(arc, name, setup)
    return setup


def wavelengths(contents: Contents) -> NDArray:
    if "frequency" in contents:
        name, unit = "frequency", contents.setting("frequency_unit")
        values = contents.quantity(name, names.FREQUENCIES, unit or "Hz", "")
        if unit is None and values.max() < 1e5:  # any more can only be in Hz
            values = contents.quantity(
                name, names.FREQUENCIES, None, "state frequency_unit=Hz|MHz|GHz"
            )
    else:
        name, values = "wavelength", contents.lengths("wavelength")
    if values.min() <= 0:
        raise ValueError(f"{contents.spelled(name)} must be positive, got {values.min():g}")
    return (SPEED_OF_LIGHT / values if name == "frequency" else values).ravel()


def angles(contents: Contents, name: str) -> NDArray:
    """In degrees."""
    values = contents.quantity(name, names.ANGLES, "deg", "")
    if np.abs(values).max() < 6.3 and (values % 1).any():
        ask = f"it may be in radians, so call it {name}_rad or {name}_deg"
        return contents.quantity(name, names.ANGLES, None, ask)
    return values


def coordinates(contents: Contents, name: str) -> NDArray:
    """Positions (count, 2) from variables such as source_x and source_y."""
    x, y = (contents.lengths(f"{name[:-1]}_{axis}").ravel() for axis in "xy")
    if len(x) != len(y):
        raise ValueError(f"the {name} have {len(x)} values of x and {len(y)} of y")
    return np.stack([x, y], axis=1)


def merge(found: Setup, given: Setup) -> Setup:
    """A file's set-up, completed by the `geometry` option's, which must not contradict it."""
    for name in found.keys() & given.keys() - {"wavelength", "size", "pixels", "kernel", "mask"}:
        a, b = np.asarray(found[name]), np.asarray(given[name])
        if a.shape != b.shape:
            raise ValueError(f"the file has {len(a)} {name}, but the geometry has {len(b)}")
        if np.abs(a - b).max() > POSITION_TOLERANCE * np.abs(a).max():
            raise ValueError(f"the file and the geometry disagree on {name}")
    setup = found | given
    if "wavelength" in found and "wavelength" in given:
        shared = [match(found["wavelength"], SPEED_OF_LIGHT / w) for w in given["wavelength"]]
        setup["wavelength"] = found["wavelength"].copy()
        setup["wavelength"][shared] = given["wavelength"]
    else:
        shared = list(range(len(setup.get("wavelength", []))))
    shape = data_shape(setup)
    setup["mask"] = np.broadcast_to(found.get("mask", True), shape).copy()
    if "mask" in given:
        if given["mask"].shape not in (shape[1:], (len(shared), *shape[1:])):
            raise ValueError(
                f"the geometry's mask has shape {given['mask'].shape}, "
                f"but there are {shape[1]} sources and {shape[2]} receivers"
            )
        setup["mask"][shared] &= given["mask"]
    return setup


def data_shape(setup: Setup) -> tuple[int, int, int]:
    """(F, S, R) of a set-up, which must be complete."""
    if "sources" in setup and "plane_waves" in setup:
        raise ValueError("there are both sources and plane_waves: give one of them")
    lighting = "plane_waves" if "plane_waves" in setup else "sources"
    needed = {"wavelength": "frequency", lighting: lighting, "receivers": "receivers"}
    if missing := [word for name, word in needed.items() if name not in setup]:
        raise ValueError(
            f"found no {', '.join(missing)}: describe the set-up in geometry=FILE.yaml, "
            f"or state variables=[{missing[0]}:NAME]"
        )
    frequencies, sources, receivers = (len(setup[name]) for name in needed)
    checks.fits_memory("the scattered field", 64 * frequencies * sources * receivers)
    return frequencies, sources, receivers


def spread(setup: Setup, values: NDArray) -> NDArray:
    """Move (..., S, R) values at receivers that turn with the source to the fixed positions."""
    slots = setup["slots"]
    if values.shape[-2:] != slots.shape:
        raise ValueError(f"expected {slots.shape} sources and receivers, got {values.shape}")
    shape = (*values.shape[:-1], len(setup["receivers"]))
    checks.fits_memory("turning the receivers", 64 * np.prod(shape, dtype=float))
    result = np.zeros(shape, values.dtype)
    result[..., np.arange(len(slots))[:, None], slots] = values
    return result


def flags(name: str, values: NDArray) -> NDArray:
    if not np.isin(values, (0, 1)).all():
        raise ValueError(f"{name} must hold only true and false, or 1 and 0")
    return values.astype(bool)


def _single(contents: Contents, name: str, values: NDArray) -> Any:
    if values.size != 1:
        raise ValueError(f"{contents.spelled(name)} must be one number, got shape {values.shape}")
    return values.item()


def _whole(contents: Contents, name: str) -> int:
    value = _single(contents, name, contents.numbers(name))
    whole = isinstance(value, float) and value.is_integer()  # MATLAB's are doubles
    return checks.integer(contents.spelled(name), int(value) if whole else value, high=100_000)


def _positions(contents: Contents, name: str) -> NDArray:
    positions = np.atleast_2d(contents.lengths(name))
    if positions.ndim != 2 or 2 not in positions.shape:
        raise ValueError(
            f"{contents.spelled(name)} must be positions (count, 2), got shape {positions.shape}"
        )
    return positions if positions.shape[1] == 2 else positions.T


def _arc_angles(arc: Contents) -> NDArray:
    if "count" not in arc:
        raise ValueError(f"count is missing, among {arc.listing}")
    count = _whole(arc, "count")
    stated = {
        name: _single(arc, name, arc.quantity(name, names.ANGLES, "deg", ""))
        for name in ("start", "span", "step")
        if name in arc
    }
    if "span" in stated and "step" in stated:
        raise ValueError(f"give {arc.spelled('span')} or {arc.spelled('step')}, not both")
    step = stated.get("step", stated.get("span", 360) / count)
    return stated.get("start", 0) + step * np.arange(count)


def _on_arc(arc: Contents, name: str, setup: Setup) -> Setup:
    degrees, extra = _arc_angles(arc), {}
    radius = checks.positive(arc.spelled("radius"), _single(arc, "radius", arc.lengths("radius")))
    if "relative" in arc and flags(arc.spelled("relative"), arc.numbers("relative")).all():
        if name != "receivers" or not setup.keys() & {"sources", "plane_waves"}:
            raise ValueError("only receivers can be relative, to sources described beside them")
        if "sources" in setup:
            origins = np.angle(setup["sources"] @ [1, 1j], deg=True)
        else:
            origins = setup["plane_waves"] + 180
        checks.fits_memory("turning the receivers", 64 * len(origins) * len(degrees))
        degrees, slots = np.unique((origins[:, None] + degrees).round(6) % 360, return_inverse=True)
        extra["slots"] = slots.reshape(len(origins), -1)
        extra["mask"] = spread(extra | {name: degrees}, np.ones(extra["slots"].shape, bool))
    radians = np.deg2rad(degrees)
    return extra | {name: radius * np.stack([np.cos(radians), np.sin(radians)], axis=1)}
