"""The names, units and conventions that users' files may use."""

import math
import re
from difflib import get_close_matches
from typing import Any

from isp import checks

LENGTHS = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9}
FREQUENCIES = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9, "thz": 1e12}
ANGLES = {"deg": 1.0, "rad": 180 / math.pi}
DECIBELS = {"db", "dbm"}
SUFFIXES = {*LENGTHS, *FREQUENCIES, *ANGLES, *DECIBELS, "ns", "ps"}  # not the s of E_s
FIELDS = ("e_sca", "e_tot", "e_inc")
ANTENNAS = ("antennas", "sources", "receivers", "plane_waves")
SETTINGS = (
    *("frequency", "wavelength", "size", "pixels", "kernel", "background", "amplitude", "region"),
    *("polarisation", "time_convention", "length_unit", "frequency_unit", "rows"),
)


def _synonyms(groups: str) -> dict[str, str]:
    """From "a b c; d e", which says that b and c stand for a, and e for d."""
    lists = [group.split() for group in groups.split(";")]
    return {word.replace("_", ""): words[0] for words in lists for word in words}


WORDS = _synonyms(
    """source sources src tx transmitter transmitters; receiver receivers rec rx; unit units;
    frequency frequencies freq freqs; scene scenes sample samples map maps; centre center;
    eps epsilon permittivity; background bg bkg; re real; im imag imaginary; phase angle arg;
    mag magnitude abs logmag; deg degree degrees \u00b0; rad radian radians;
    m metre metres meter meters; cm centimetre centimetres centimeter centimeters;
    mm millimetre millimetres millimeter millimeters; um \u03bcm"""
)
FILLERS = {"pos", "position", "positions", "xy", "id", "index", "idx", "no", "number", "field"}
# Our names, each followed by others for it: lower case, joined, with WORDS replaced.
NAMES = _synonyms(";".join(ANTENNAS + SETTINGS)) | _synonyms(
    """e_sca escamea escat es sca scat scattered escattered; e_tot et tot total etotal s21;
    e_inc ei inc incident eincident; sources source; receivers receiver; plane_waves planewave;
    source_x xsource; source_y ysource; receiver_x xreceiver; receiver_y yreceiver;
    wavelength wavelengths lambda; size domainsize; background epsbackground backgroundeps epsb;
    polarisation polarization; time_convention convention; axes dims dimensionlabels;
    eps_r eps epsilonr; contrast chi; mask; scene; x; y; eps_inf; delta_eps; unused"""
)
# Names that may stand for a setting, but are too unsure to be used unasked.
LOOKALIKES = _synonyms(";".join(name for name in SETTINGS if name != "rows")) | _synonyms(
    """background medium liquid conductivity eps epsr epsbg epsmedium relativepermittivity
    dielectricconstant backgroundpermittivity; polarisation pol mode; region regionradius;
    amplitude amp sourceamplitude incidentamplitude"""
)
MEDIA = {"background", "medium", "liquid", "water", "host", "b"}
PROPERTIES = {"eps", "epsr", "er", "dielectric", "conductivity", "sigma", "value", "of", "is"}
SIMILARITY = 0.82  # passes one slip in a word of six letters, but not pixel_size for pixels


def words_in(text: Any) -> list[str]:
    """Words and units in our spelling."""
    words = re.findall(r"[^\W_]+|\u00b0", re.sub(r"v/m|\ba\.u\.", "", str(text).casefold()))
    return [WORDS.get(word, word) for word in words]


def parse(label: str) -> tuple[str, str, str]:
    """The name, part and unit in a label: "Total phase (°)" is e_tot, phase, deg."""
    words = [word for word in words_in(label) if word not in (*FILLERS, "lin", "linear")]
    unit = words.pop() if words and words[-1] in (SUFFIXES if words[1:] else DECIBELS) else ""
    whole = "frequency" if words == ["f"] and unit else "".join(words)
    part = next((word for word in words if word in ("re", "im", "mag", "phase")), "")
    if not part and (unit in DECIBELS or ({"amplitude", "amp"} & {*words} and words[1:])):
        part, words = "mag", [word for word in words if word not in ("amplitude", "amp", "power")]
    rest = "".join(word for word in words if word != part)
    name = "e_sca" if rest in ("", "e") else NAMES.get(rest, rest)
    if part in ("re", "im") or (part and name in (*FIELDS, "amplitude")):
        return name, part, unit
    return NAMES.get(whole, whole), "", unit


def resembled(label: str) -> str | None:
    """The setting that a name which is not ours may be meant for."""
    words = set(words_in(label))
    spelled = "".join(word for word in re.findall("[a-z]+", label.lower()) if word not in SUFFIXES)
    close = get_close_matches(spelled, LOOKALIKES, 1, SIMILARITY)
    close += get_close_matches("polarisation", words, 1, SIMILARITY) and ["polarisation"]
    if words == {"eps"} or (words & PROPERTIES and (words & MEDIA or "back" in spelled)):
        return "background"
    return LOOKALIKES[close[0]] if close else None


def time_convention(stated: Any) -> str:
    """Either "physics", for exp(-iwt), or "engineering", for exp(+iwt)."""
    text = re.sub(r"[\s*^(){}\\]", "", str(stated).lower()).replace("\u2212", "-")
    if formula := re.fullmatch(r"(?:exp|e)?([-+]?)1?[ij](?:w|omega|\u03c9)t", text):
        return "physics" if formula[1] == "-" else "engineering"
    return checks.choice("time_convention", text, ("physics", "engineering"))


def axis_names(stated: Any, allowed: tuple[str, ...]) -> list[str]:
    """Names from a list or from text such as "source, receiver". The last two are needed."""
    axes = words_in(stated)
    if len(set(axes)) < len(axes) or not set(allowed[-2:]) <= set(axes) <= set(allowed):
        raise ValueError(f"axes must list {allowed[-2:]} and may list {allowed[:-2]}, got {axes}")
    return axes
