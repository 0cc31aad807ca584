"""Readers of measurements, set-ups and permittivity maps: see docs/measurement-files.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from isp.data.measurement import Measurement
from isp.data.readers.arrays import read_arrays
from isp.data.readers.containers import YAML_SUFFIXES
from isp.data.readers.contents import naming, open_contents
from isp.data.readers.fresnel import read_fresnel
from isp.data.readers.longform import read_longform
from isp.data.readers.maps import Maps, read_map
from isp.data.readers.recording import Recording, Setup, build_geometry, merge
from isp.data.readers.stated import given_setup
from isp.data.readers.touchstone import SUFFIX, read_touchstone
from isp.physics.geometry import SPEED_OF_LIGHT, Geometry

__all__ = ["Maps", "read_geometry", "read_map", "read_measurement", "read_recording"]


def read_measurement(
    path: str | Path,
    size: float | None = None,
    pixels: int | None = None,
    frequencies: float | Sequence[float] | None = None,
    geometry: str | Path | Geometry | None = None,
    variables: Mapping[str, str] | Sequence[str] | None = None,
    axes: Sequence[str] | None = None,
    time_convention: str | None = None,
    length_unit: str | None = None,
    frequency_unit: str | None = None,
    scene: int | None = None,
    polarisation: str | None = None,
    pairing: str | None = None,
) -> Measurement:
    """Read a measurement in any format, with the options of docs/measurement-files.md."""
    stated = dict(locals())
    given = given_setup(geometry, stated)
    if frequencies is None and "wavelength" in given:
        frequencies = list(SPEED_OF_LIGHT / given["wavelength"])
    recording = read_recording(path, given, stated)
    with naming(path):
        return recording.measurement(frequencies)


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
        return build_geometry(merge({}, given), options.get("frequencies"))[0]


def _grid(stated: dict[str, Any]) -> Setup:
    return {name: stated[name] for name in ("size", "pixels") if stated.get(name) is not None}
