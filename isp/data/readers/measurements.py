"""From the files of a measurement, in any format, to its geometry and its scans."""

from collections.abc import Mapping, Sequence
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
from isp.data.readers.recording import PIXELS, Recording, Setup, build_geometry, merge
from isp.data.readers.stated import given_setup
from isp.data.readers.touchstone import SUFFIX, read_touchstone
from isp.physics.geometry import SPEED_OF_LIGHT, Geometry, ring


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
    if frequencies is None and "wavelength" in given:
        frequencies = list(SPEED_OF_LIGHT / given["wavelength"])
    if len({value is None for value in (cylinder, cylinder_radius, cylinder_eps_r)}) > 1:
        raise ValueError("give cylinder=FILE, cylinder_radius and cylinder_eps_r together")
    own = read_recording(path, given, stated)
    total = own.total or empty is not None  # whatever the file calls them
    with naming(path):
        if total and not (own.phaseless or own.e_inc is not None or empty or cylinder):
            raise ValueError("a total field needs a scan without the object: state empty=FILE")
        if phaseless and not total:
            raise ValueError("phaseless needs the total field, and this is the scattered one")
        stated["phaseless"] = phaseless or own.phaseless
        rig, chosen = _geometry(own.setup, frequencies, stated)
    fields = {"object": own.field[chosen]}
    if own.e_inc is not None:
        fields["empty"] = own.e_inc[chosen]
    for name in filter(stated.get, ("empty", "cylinder", "reference")):
        other = read_recording(stated[name], given, stated | {"scene": None})
        with naming(stated[name]):
            theirs, chosen = _geometry(other.setup, frequencies, stated)
            found = [text for text in rig.differences(theirs) if not text.startswith("mask")]
            if found or other.phaseless != own.phaseless:
                raise ValueError(f"differs from the input in {', '.join(found) or 'its phases'}")
            rig, fields[name] = rig.replace(mask=rig.mask & theirs.mask), other.field[chosen]
    if rig.phaseless:
        fields = {name: abs(field) for name, field in fields.items()}
    known = cylinder and (checks.positive("cylinder_radius", cylinder_radius), cylinder_eps_r)
    with naming(path):
        return Scans(rig, fields, total, known or None).measurement(thinned=frequencies is None)


def read_recording(path: str | Path, given: Setup, stated: dict[str, Any]) -> Recording:
    """A file's fields as they are. `given` is from `given_setup`, and `stated` has the options."""
    given = given | _grid(stated)
    if SUFFIX.fullmatch(Path(path).suffix) or Path(path).expanduser().is_dir():
        with naming(path) as path:
            return read_touchstone(path, given, stated)
    with open_contents(path, stated) as contents:
        if (table := contents.table) is None:
            return read_arrays(contents, given)
        return read_fresnel(contents, table, given) or read_longform(contents, table, given)


def read_geometry(path: str | Path, **options: Any) -> Geometry:
    """The geometry in a YAML file or a measurement file; options as for `read_measurement`."""
    if Path(path).suffix.lower() not in YAML_SUFFIXES:
        return read_measurement(path, **options).geometry
    given = given_setup(path, options) | _grid(options)
    with naming(path):
        return _geometry(merge({}, given), options.get("frequencies"), options)[0]


def _geometry(setup: Setup, frequencies: Any, stated: dict) -> tuple[Geometry, np.ndarray]:
    """With the options' region, and without self terms unless they are wanted or all there is."""
    if isinstance(region := stated.get("region"), Real):
        region = {"radius": region}
    elif isinstance(region, str | Path) and "size" in setup:
        far = ring(1, setup["size"])
        grid = Geometry(1, setup["size"], setup.get("pixels", PIXELS), far, far)
        region = abs(np.nan_to_num(read_map(region, grid))) > 0
    setup = setup | {"phaseless": bool(stated.get("phaseless"))}
    setup |= {} if region is None else {"region": region}
    geometry, chosen = build_geometry(setup, None if str(frequencies) == "all" else frequencies)
    others = geometry.mask & ~geometry.self_terms
    if stated.get("self_terms") or not others.any():
        return geometry, chosen
    return geometry.replace(mask=others), chosen


def _grid(stated: dict[str, Any]) -> Setup:
    return {name: stated[name] for name in ("size", "pixels") if stated.get(name) is not None}
