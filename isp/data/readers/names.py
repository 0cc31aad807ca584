"""The names, units and conventions that users' files may use."""

import math
import re
from typing import Any, NamedTuple

from isp import checks

LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9}
FREQUENCIES = {"Hz": 1.0, "kHz": 1e3, "MHz": 1e6, "GHz": 1e9, "THz": 1e12}
ANGLES = {"deg": 1.0, "rad": 180 / math.pi}
UNITS = {unit.lower() for unit in LENGTHS | FREQUENCIES | ANGLES}
PARTS = {"re": "re", "real": "re", "im": "im", "imag": "im", "imaginary": "im"}
WORDS = {
    "source": "sources src tx transmitter transmitters",
    "receiver": "receivers rec rx",
    "frequency": "frequencies freq freqs",
    "scene": "scenes sample samples map maps",
    "unit": "units",
    "m": "metre metres meter meters",
    "cm": "centimetre centimetres centimeter centimeters",
    "mm": "millimetre millimetres millimeter millimeters",
    "deg": "degree degrees",
    "rad": "radian radians",
    "": "pos position positions xy id index idx no number field",
}
# What a line above a table's header may state.
SETTINGS = (
    *("frequency", "wavelength", "size", "pixels", "kernel", "background", "amplitude"),
    *("time_convention", "length_unit", "frequency_unit", "polarisation"),
)
# Our names, and others for them, as `parse` leaves them: lower case, joined, WORDS replaced.
ALIASES = {
    "e_sca": "escamea escat es sca scat scattered escattered",
    "e_tot": "et tot total etotal",
    "e_inc": "ei inc incident eincident",
    "sources": "source",
    "receivers": "receiver",
    "source_x": "xsource",
    "source_y": "ysource",
    "receiver_x": "xreceiver",
    "receiver_y": "yreceiver",
    "plane_waves": "planewave",
    "frequency": "",
    "wavelength": "wavelengths lambda",
    "size": "domainsize",
    "pixels": "",
    "kernel": "",
    "mask": "",
    "background": "epsbackground epsb",
    "amplitude": "",
    "scene": "",
    "eps_r": "eps epsilon epsilonr permittivity",
    "contrast": "chi",
    "x": "",
    "y": "",
    "rows": "",
    "polarisation": "polarization",
    "axes": "dims dimensionlabels",
    "time_convention": "convention",
    "length_unit": "",
    "frequency_unit": "",
}
_WORDS = {other: word for word, others in WORDS.items() for other in others.split()}
_NAMES = {
    other: name
    for name, others in ALIASES.items()
    for other in (name.replace("_", ""), *others.split())
}


class Label(NamedTuple):
    name: str  # ours, if there is one
    part: str  # "re", "im" or ""
    unit: str  # lower case, or ""


def parse(label: str) -> Label:
    """What a variable or column is, whatever its case and punctuation: "Tx X (mm)", "Re_Es"."""
    text = label.lower().replace("v/m", "")
    words = [_WORDS.get(word, word) for word in re.findall(r"[^\W_]+", text)]
    unit = words.pop() if len(words) > 1 and words[-1] in UNITS else ""
    part = next((PARTS[word] for word in words if word in PARTS), "")
    name = "".join(word for word in words if word not in PARTS)
    if name == "f" and unit:
        name = "frequency"
    elif name in ("", "e") and part:
        name = "esca"
    return Label(_NAMES.get(name, name), part, unit)


def scale(what: str, unit: Any, units: dict[str, float]) -> float:
    """The size of `unit`, one of `units`."""
    word = str(unit).strip().lower()
    spelled = {name.lower(): name for name in units}.get(_WORDS.get(word, word), unit)
    return units[checks.choice(what, spelled, units)]


def is_engineering(convention: Any) -> bool:
    """Whether a time convention is exp(+iwt), and so needs conjugating."""
    text = re.sub(r"[\s*^(){}\\]", "", str(convention).lower()).replace("\u2212", "-")
    if formula := re.fullmatch(r"(?:exp|e)?([-+]?)1?[ij](?:w|omega|\u03c9)t", text):
        return formula[1] != "-"
    return checks.choice("time_convention", text, ("physics", "engineering")) == "engineering"


def check_polarisation(stated: str | None) -> None:
    if stated and stated.upper().startswith("TE"):
        raise ValueError("holds TE polarisation, and isp solves only TM")


def axis_names(stated: Any, allowed: tuple[str, ...]) -> list[str]:
    """Names from a list or from text such as "source, receiver"."""
    words = re.findall(r"\w+", " ".join(map(str, checks.listed(stated))).lower())
    names = [_WORDS.get(word, word) for word in words]
    if len(set(names)) < len(names) or not set(allowed[-2:]) <= set(names) <= set(allowed):
        raise ValueError(
            f"axes must list {' and '.join(allowed[-2:])}, and may list "
            f"{' and '.join(allowed[:-2])}, once each; got [{','.join(words)}]"
        )
    return names
