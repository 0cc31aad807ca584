"""Readers of measurements, set-ups and permittivity maps: see docs/measurement-files.md."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from isp.data.measurement import Measurement
from isp.data.readers.arrays import read_arrays
from isp.data.readers.containers import YAML_SUFFIXES
from isp.data.readers.contents import open_contents
from isp.data.readers.fresnel import is_fresnel, read_fresnel
from isp.data.readers.longform import read_longform
from isp.data.readers.maps import Maps
from isp.data.readers.recording import Setup, build_geometry
from isp.data.readers.setup import given_setup, merge
from isp.physics.geometry import SPEED_OF_LIGHT, Geometry

__all__ = ["Maps", "read_geometry", "read_measurement"]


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
) -> Measurement:
    """Read an Institut Fresnel, .mat, .npz, HDF5 or long-form CSV file.

    Args:
        size: side of the domain, metres.
        pixels: cells along a side; 64 unless the file or the geometry says.
        frequencies: those to keep, in GHz or Hz. Default: the geometry's, or all.
        geometry: a YAML file or a Geometry, for what the file leaves out.
        variables: the file's names for ours, as {"e_sca": "E_s"} or ["e_sca:E_s"].
        axes: the order of source, receiver, frequency and scene in the file's arrays.
        time_convention: "physics" for exp(-iwt), "engineering" for exp(+iwt).
        length_unit, frequency_unit: for values that carry no unit of their own.
        scene: which of a stack, from 0.
    """
    stated = {
        "variables": variables,
        "axes": axes,
        "time_convention": time_convention,
        "length_unit": length_unit,
        "frequency_unit": frequency_unit,
        "scene": scene,
    }
    given = given_setup(geometry, stated)
    if frequencies is None and "wavelength" in given:
        frequencies = list(SPEED_OF_LIGHT / given["wavelength"])
    with open_contents(path, stated) as contents:
        if contents.table is None:
            recording = read_arrays(contents, given)
        elif is_fresnel(contents):
            recording = read_fresnel(contents.table)
            recording.setup = merge(recording.setup, given)
        else:
            recording = read_longform(contents, contents.table, given)
        recording.setup |= _grid(size, pixels)
        return recording.measurement(frequencies)


def read_geometry(path: str | Path, **options: Any) -> Geometry:
    """The geometry in a YAML file or a measurement file; options as for `read_measurement`."""
    if Path(path).suffix.lower() not in YAML_SUFFIXES:
        return read_measurement(path, **options).geometry
    setup = merge({}, given_setup(path, options)) | _grid(
        options.get("size"), options.get("pixels")
    )
    return build_geometry(setup, options.get("frequencies"))[0]


def _grid(size: float | None, pixels: int | None) -> Setup:
    return {
        name: value for name, value in (("size", size), ("pixels", pixels)) if value is not None
    }
