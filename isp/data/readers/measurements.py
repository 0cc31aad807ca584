"""From the files of a measurement, in any format, to its geometry and its scans."""

from collections.abc import Mapping, Sequence
from inspect import signature
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from isp import checks
from isp.data.measurement import Measurement, Scans
from isp.data.readers.arrays import read_arrays
from isp.data.readers.containers import YAML_SUFFIXES
from isp.data.readers.contents import naming, open_contents
from isp.data.readers.fresnel import read_fresnel
from isp.data.readers.longform import read_longform
from isp.data.readers.maps import read_map
from isp.data.readers.stated import Recording, Setup, given_setup, match, merge
from isp.data.readers.touchstone import SUFFIX, read_touchstone
from isp.physics.geometry import Geometry, ring

PIXELS = 64


def read_measurement(
    path: str | Path,
    size: float | None = None,
    pixels: int | None = None,
    frequencies: float | Sequence[float] | str | None = None,
    geometry: str | Path | Geometry | None = None,
    variables: Mapping[str, str] | Sequence[str] | None = None,
    axes: Sequence[str] | None = None,
    time_convention: str | None = None,
    length_unit: str | None = None,
    frequency_unit: str | None = None,
    scene: int | None = None,
    *,
    polarisation: str | None = None,
    pairing: str | None = None,
    region: Any = None,
    self_terms: bool | None = None,
    phaseless: bool | None = None,
    empty: str | Path | None = None,
    reference: str | Path | None = None,
    cylinder: str | Path | None = None,
    cylinder_radius: float | None = None,
    cylinder_eps_r: complex | None = None,
) -> Measurement:
    """Read a measurement in any format, with the options of docs/measurement-files.md."""
    stated = dict(locals())
    given = given_setup(geometry, stated)
    if len({value is None for value in (cylinder, cylinder_radius, cylinder_eps_r)}) > 1:
        raise ValueError("give cylinder=FILE, cylinder_radius and cylinder_eps_r together")
    known = cylinder and (checks.positive("cylinder_radius", cylinder_radius), cylinder_eps_r)
    own = read_scans(path, given, stated)
    rig, fields = own.geometry, own.fields
    for name in filter(stated.get, ("empty", "cylinder", "reference")):
        other = read_scans(stated[name], given, stated | {"scene": None})
        if found := [text for text in rig.differences(other.geometry) if text[:4] != "mask"]:
            raise ValueError(f"{stated[name]} differs from the input in {', '.join(found)}")
        rig, fields[name] = rig.replace(mask=rig.mask & other.geometry.mask), other.fields["object"]
    total = own.total or empty is not None  # whatever the file calls them
    with naming(path):
        if total and not (rig.phaseless or "empty" in fields or cylinder):
            raise ValueError("a total field needs a scan without the object: state empty=FILE")
        if rig.phaseless and not total:
            raise ValueError("phaseless needs the total field, and this is the scattered one")
        thinned = frequencies is None and "wavelength" not in given
        return Scans(rig, fields, total, known or None).measurement(thinned)


def read_scans(path: str | Path, given: Setup, stated: dict[str, Any]) -> Scans:
    """One file before calibration. `given` is from `given_setup`, and `stated` has the options."""
    setup, fields = _read(path, given, stated)
    with naming(path):
        if not any(map(np.iscomplexobj, fields.values())):
            setup["phaseless"] = True
        elif "time_convention" not in setup:
            raise ValueError(
                "the sign of time is not stated: state time_convention=physics for exp(-iwt), or "
                "time_convention=engineering for exp(+jwt), which network analysers use"
            )
        (geometry, chosen), scans = _geometry(setup, stated), {}
        for name, field in fields.items():
            field = np.where(geometry.mask, field[chosen], 0)
            for f, s, r in np.argwhere(~np.isfinite(field))[:1]:
                at = f"{geometry.frequencies[f] / 1e9:g} GHz, source {s}, receiver {r} (from 0)"
                at = setup["places"][chosen[f], s, r] if "places" in setup else at
                raise ValueError(f"{name} is not finite at {at}: mask what was not measured")
            field = field.conj() if setup.get("time_convention") == "engineering" else field
            field = abs(field) if geometry.phaseless else field
            scans["empty" if name == "e_inc" else "object"] = field
    return Scans(geometry, scans, "e_tot" in fields)


def read_geometry(path: str | Path, **options: Any) -> Geometry:
    """The geometry in a YAML file or a measurement file; options as for `read_measurement`."""
    if Path(path).suffix.lower() not in YAML_SUFFIXES:
        return read_measurement(path, **options).geometry
    given = given_setup(path, options)
    with naming(path):
        return _geometry(merge({}, given), options)[0]


def _read(path: str | Path, given: Setup, stated: dict[str, Any]) -> Recording:
    if SUFFIX.fullmatch(Path(path).suffix) or Path(path).expanduser().is_dir():
        with naming(path) as path:
            return read_touchstone(path, given, stated)
    with open_contents(path, stated) as contents:
        if (table := contents.table) is None:
            return read_arrays(contents, given)
        return read_fresnel(contents, table, given) or read_longform(contents, table, given)


def _geometry(setup: Setup, stated: dict[str, Any]) -> tuple[Geometry, list[int]]:
    """The geometry at the chosen frequencies, ascending, and their indices in a merged set-up."""
    if "size" not in setup:
        raise ValueError("state the side of the square to image, in metres, as in size=0.2")
    wavelengths, frequencies = setup["wavelength"], stated.get("frequencies")
    wanted = setup["shared"] if frequencies is None else range(len(wavelengths))
    if str(frequencies) not in ("None", "all"):
        wanted = [match(wavelengths, value) for value in checks.listed(frequencies)]
    if not (chosen := sorted(set(wanted), key=lambda n: -wavelengths[n])):
        raise ValueError("frequencies is empty: name some, or state frequencies=all")
    values = {key: setup[key] for key in signature(Geometry).parameters if key in setup}
    values.setdefault("pixels", PIXELS)
    for name in ("wavelength", "mask", "background"):
        values[name] = setup[name][chosen if len(chosen) > 1 else chosen[0]]
    if isinstance(region := setup.get("region"), Real):
        values["region"] = {"radius": region}
    elif isinstance(region, str | Path):
        far = ring(1, checks.positive("size", setup["size"]))
        grid = Geometry(1, values["size"], values["pixels"], far, far)
        values["region"] = abs(read_map(region, grid)) > 0
    geometry = Geometry(**values)
    if not 0.01 <= (across := geometry.size * abs(geometry.wavenumber) / (2 * np.pi)) <= 500:
        ask = "check size, length_unit and frequency_unit"
        raise ValueError(f"a side of {geometry.size:g} m is {across:.2g} wavelengths across: {ask}")
    others = geometry.mask & ~geometry.self_terms
    keeps = checks.flag("self_terms", stated.get("self_terms") or False) or not others.any()
    return geometry if keeps else geometry.replace(mask=others), chosen
