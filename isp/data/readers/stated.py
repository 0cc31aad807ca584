"""The set-up that a measurement file and a geometry YAML state, and how the two are joined."""

import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from isp import checks
from isp.data.readers import names
from isp.data.readers.contents import Contents, open_contents
from isp.physics.geometry import SPEED_OF_LIGHT, Geometry
from isp.physics.media import at_frequencies
from isp.physics.physics import Physics

# Arguments of Geometry in SI units, `wavelength` always an array (F,). Any may be missing.
# Receivers that turn with the source add `slots`, their indices (S, count) among `receivers`.
# Once merged, `mask` is (F, S, R), `background` (F,), and `shared` has the geometry's frequencies.
type Setup = dict[str, Any]
# With fields (F, S, R) by name, as the file has them. A table's set-up has each value's `places`.
type Recording = tuple[Setup, dict[str, np.ndarray]]
FACTS = {"sources", "receivers", "plane_waves", "amplitude", "polarisation", "time_convention"}
TOLERANCE = 1e-3  # relative; lets c = 3e8 m/s and rounded positions pass
KEYS = (*names.ANTENNAS, *names.SETTINGS, "mask", "pairing")
OVERRIDING = ("size", "pixels", "region", "pairing", "phaseless")
# The units of a Debye model, besides none.
DEBYE = {"tau": {"s": 1, "ns": 1e-9, "ps": 1e-12}, "conductivity": {"s/m": 1, "ms/m": 1e-3}}
MEMBERS = dict.fromkeys(names.ANTENNAS, "count radius start span step relative")
MEMBERS |= {"region": "radius centre outline", "background": "eps_inf delta_eps tau conductivity"}
SETTING_VALUE = r"^\W*(\d|physics|engineering|exp\W|richmond|[cm]m$)"
LEAST_HERTZ = 1e5  # a frequency without a unit can only be in Hz from here on
LONGEST_TAU = 1e-4  # seconds: a longer relaxation time has lost its ps or ns


def given_setup(geometry: Geometry | str | Path | None, stated: dict[str, Any]) -> Setup:
    """The set-up of the `geometry` option, under the options that replace its values."""
    setup: Setup = {}
    if isinstance(geometry, str | Path):
        options = {key: stated.get(key) for key in ("time_convention", "polarisation")}
        with open_contents(geometry, options) as contents:
            for variable in contents.variables:
                known = MEMBERS.get(variable.outer, "").split() if variable.outer else KEYS
                if variable.name not in known:
                    close = get_close_matches(variable.name, known) or known or ["one value"]
                    raise ValueError(f"unknown key {variable.key}; expected {' or '.join(close)}")
            for key, default in (("length_unit", "m"), ("frequency_unit", None)):
                options[key] = contents.setting(key) or stated.get(key) or default
            if _antennas(contents) and _placed(contents, "antennas", {}):
                raise ValueError("give either antennas, or sources and receivers")
            setup = read_setup(contents) | {"pairing": contents.setting("pairing")}
            if mask := contents.get("mask"):
                setup["mask"] = spread(setup, mask.flags())
    elif isinstance(geometry, Geometry | Physics):
        setup = {key: getattr(geometry, key, None) for key in (*KEYS, "phaseless")}
        setup["wavelength"] = np.array(geometry.wavelengths)
        setup["mask"] = None if geometry.mask.all() else geometry.mask
    elif geometry is not None:
        raise ValueError(f"geometry must be the path of a YAML file, got {geometry!r:.60}")
    chosen = [(key, stated.get(key)) for key in OVERRIDING]
    return {key: value for key, value in (*setup.items(), *chosen) if value is not None}


def read_setup(contents: Contents, default_convention: str | None = None) -> Setup:
    """All but the mask. Frequencies, positions and backgrounds in columns give a value a row."""
    _refuse_lookalikes(contents)
    setup = _antennas(contents)
    if not setup and (both := _placed(contents, "antennas", {})):
        setup = dict.fromkeys(("sources", "receivers"), both["antennas"])
    if "frequency" in contents or "wavelength" in contents:
        setup["wavelength"] = _wavelengths(contents)
    if size := contents.get("size"):
        setup["size"] = size.one(contents.lengths("size"))
    if pixels := contents.get("pixels"):
        setup["pixels"] = pixels.one(pixels.numbers())
    if kernel := contents.setting("kernel"):
        setup["kernel"] = kernel.lower()
    if convention := contents.setting("time_convention") or default_convention:
        setup["time_convention"] = names.time_convention(convention)
    engineering = setup.get("time_convention") == "engineering"
    if "amplitude" in contents:
        amplitude = complex(contents["amplitude"].one(contents.numbers("amplitude")))
        setup["amplitude"] = amplitude.conjugate() if engineering else amplitude
    if model := contents.within("background").variables:
        values = {v.name: v.one(v.measure(DEBYE.get(v.name, {}) | {"": 1})) for v in model}
        checks.number("tau, in seconds unless it has a unit,", values.get("tau", 0), 0, LONGEST_TAU)
        setup["background"] = values
    elif "background" in contents:
        eps = contents.numbers("background").ravel()  # loss is clear, whichever sign it has
        setup["background"] = eps.real + 1j * abs(eps.imag) if engineering else eps
    if (shape := contents.within("region")).variables:
        setup["region"] = {v.name: shape.lengths(v.name).squeeze()[()] for v in shape.variables}
    elif (region := contents.get("region")) and region.load().squeeze().ndim < 2:
        setup["region"] = region.one(contents.lengths("region"))  # a radius
    elif region:
        setup["region"] = ascending(contents.setting("rows"), region.flags())
    own = contents.get("polarisation")
    kinds = [own and own.text(), contents.stated.get("polarisation")]
    if said := " and ".join(map(str, filter(None, kinds))):
        if len(found := set(re.findall(r"\b(T[EM])Z?\b", said.upper()))) != 1:
            raise ValueError(f"polarisation must be either TM or TE, but is {said}")
        setup["polarisation"] = found.pop()
    return setup


def fixed_setup(contents: Contents, given: Setup) -> Setup:
    """What is stated of a file whose format has its own axes, frequencies and sign of time."""
    contents.variables = [v for v in contents.variables if v.name != "frequency"]
    found = read_setup(contents, "engineering")
    if "physics" in (found["time_convention"], given.get("time_convention")):
        raise ValueError("this format fixes time_convention=engineering, exp(+jwt): leave it out")
    if contents.stated.get("axes") or contents.stated.get("scene"):
        raise ValueError("this format fixes its axes and holds one scene: leave them out")
    return found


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
    if len(np.unique(wavelengths)) < len(wavelengths):
        raise ValueError(f"a frequency is repeated among {_gigahertz(wavelengths)}")
    shared = np.argsort(-wavelengths)  # the file's frequencies that the geometry speaks of
    if "wavelength" in given:
        shared = np.array([match(wavelengths, SPEED_OF_LIGHT / w) for w in given["wavelength"]])
        wavelengths[shared] = given["wavelength"]
    hertz, default = SPEED_OF_LIGHT / wavelengths, None if "background" in given else 1.0
    ours = _backgrounds(found.get("background", default), hertz)
    theirs = _backgrounds(given.get("background"), hertz, shared)
    if (abs(ours - theirs) > TOLERANCE * abs(ours)).any():
        raise ValueError("the file and the geometry disagree on background")
    setup["background"] = np.where(np.isnan(theirs), ours, theirs)
    setup["mask"] = np.broadcast_to(found.get("mask", True), shape).copy()
    if (mask := given.get("mask", setup["mask"][0] | True)).shape[-2:] != shape[1:]:
        raise ValueError(f"the geometry's mask has shape {mask.shape}, but the data {shape[1:]}")
    setup["mask"][shared] &= mask
    return setup | {"shared": shared}


def _backgrounds(medium: Any, hertz: np.ndarray, listed: Any = slice(None)) -> np.ndarray:
    """The background (F,), NaN if it is not known. A list of values is for the indices `listed`."""
    values = np.full(len(hertz), np.nan, complex)
    if np.ndim(medium) == 0 or len(np.unique(medium)) == 1:  # a model, or one value for all
        listed, medium = slice(None), np.ravel(medium)[0]
    if medium is not None:
        values[listed] = at_frequencies("background", medium, tuple(hertz[listed]))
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


def spread(setup: Setup, values: np.ndarray) -> np.ndarray:
    """Move (..., S, R) values at receivers that turn with the source to the fixed positions."""
    if (slots := setup.get("slots")) is None:
        return values
    if values.shape[-2:] != slots.shape:
        raise ValueError(f"expected {slots.shape} sources and receivers, got {values.shape}")
    result = np.zeros((*values.shape[:-1], len(setup["receivers"])), values.dtype)
    result[..., np.arange(len(slots))[:, None], slots] = values
    return result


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


def ascending(rows: str | None, images: np.ndarray) -> np.ndarray:
    """Images [..., y, x] with y ascending, given which way their `rows` run."""
    down = checks.choice("rows", rows or "ascending", ("ascending", "descending")) == "descending"
    return images[..., ::-1, :] if down else images


def _refuse_lookalikes(contents: Contents) -> None:
    """Stop at a variable that may be a setting, to judge by its name and by its value."""
    for variable in contents.variables:
        is_truth = variable.label.lower() in ("eps", "eps_r") and not contents.table  # an object's
        is_used = variable.name in names.SETTINGS or variable.outer in MEMBERS or variable.renamed
        if is_truth or is_used or not (setting := names.resembled(variable.label)):
            continue
        text, most_axes = "", 0 if variable.name in names.FIELDS else 1
        with suppress(ValueError):
            text = variable.text() if variable.load().squeeze().ndim <= most_axes else ""
        if re.search(r"\btez?\b" if setting == "polarisation" else SETTING_VALUE, text.lower()):
            ask = f"variables=[{setting}:NAME] if it does, and variables=[unused:NAME] if not"
            raise ValueError(f"{variable.key} may state {setting}: give {ask}")


def _wavelengths(contents: Contents) -> np.ndarray:
    if variable := contents.get("frequency"):
        large = variable.measure(names.FREQUENCIES, "Hz").max() >= LEAST_HERTZ
        unit = contents.setting("frequency_unit") or ("Hz" if large else "")
        values = variable.measure(names.FREQUENCIES, unit, "state frequency_unit=Hz|MHz|GHz")
    else:
        variable, values = contents["wavelength"], contents.lengths("wavelength")
    variable.require(values > 0, "must be positive")
    return (SPEED_OF_LIGHT / values if variable.name == "frequency" else values).ravel()


def _antennas(contents: Contents) -> Setup:
    setup: Setup = {}
    if waves := contents.get("plane_waves"):
        degrees = setup["plane_waves"] = waves.measure(names.ANGLES, "deg").ravel()
        if np.abs(degrees).max() < 2 * np.pi + 0.01 and (degrees % 1).any():
            waves.measure(names.ANGLES, "", "it may be in radians, so end its name in _rad or _deg")
    elif (arc := contents.within("plane_waves")).variables:
        setup["plane_waves"] = _arc_angles(arc)
    setup |= _placed(contents, "sources", setup)
    return setup | _placed(contents, "receivers", setup)


def _placed(contents: Contents, name: str, sources: Setup) -> Setup:
    """Antennas at positions, or on a ring or an arc; nothing if the file does not place them."""
    if f"{name[:-1]}_x" in contents:
        x, y = (contents.lengths(f"{name[:-1]}_{axis}").ravel() for axis in "xy")
        if len(x) != len(y):
            raise ValueError(f"the {name} have {len(x)} values of x and {len(y)} of y")
        return {name: np.stack([x, y], axis=1)}
    if name in contents and not contents.is_column(name):
        positions = np.atleast_2d(contents.lengths(name))
        if positions.ndim != 2 or 2 not in positions.shape:
            raise ValueError(f"{name} must be positions (count, 2), got shape {positions.shape}")
        return {name: positions if positions.shape[1] == 2 else positions.T}
    if not (arc := contents.within(name)).variables:
        return {}
    degrees, placed = _arc_angles(arc), {}
    radius = checks.positive(arc["radius"].key, arc["radius"].one(arc.lengths("radius")))
    if "relative" in arc and arc["relative"].flags().all():
        if name != "receivers" or not sources:
            raise ValueError("only receivers can be relative, to sources described beside them")
        if "sources" in sources:
            origins = np.angle(sources["sources"] @ [1, 1j], deg=True)
        else:
            origins = sources["plane_waves"] + 180
        degrees, slots = np.unique((origins[:, None] + degrees).round(6) % 360, return_inverse=True)
        placed["slots"] = slots = slots.reshape(len(origins), -1)
        placed["mask"] = spread(placed | {name: degrees}, np.ones(slots.shape, bool))
    radians = np.deg2rad(degrees)
    return placed | {name: radius * np.stack([np.cos(radians), np.sin(radians)], axis=1)}


def _arc_angles(arc: Contents) -> np.ndarray:
    count = checks.integer(arc["count"].key, arc["count"].one(arc.numbers("count")), high=10_000)
    keys = [key for key in ("start", "span", "step") if key in arc]
    stated = {key: arc[key].one(arc[key].measure(names.ANGLES, "deg")) for key in keys}
    if "span" in stated and "step" in stated:
        raise ValueError(f"give {arc['span'].key} or {arc['step'].key}, not both")
    step = stated.get("step", stated.get("span", 360) / count)
    return stated.get("start", 0) + step * np.arange(count)
