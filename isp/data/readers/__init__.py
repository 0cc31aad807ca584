"""Readers of measurements, set-ups and permittivity maps: see docs/measurement-files.md."""

from pathlib import Path
from typing import Any

from isp.data.measurement import Measurement
from isp.data.readers.fresnel import read_fresnel
from isp.data.readers.maps import Maps
from isp.data.readers.table import read_table
from isp.physics.geometry import Geometry

__all__ = ["Maps", "read_geometry", "read_measurement"]


def read_measurement(
    path: str | Path,
    size: float | None = None,
    pixels: int | None = None,
    frequencies: Any = None,
    geometry: Any = None,
    variables: Any = None,
    axes: Any = None,
    time_convention: str | None = None,
    length_unit: str | None = None,
    frequency_unit: str | None = None,
    scene: int | None = None,
) -> Measurement:
    recording = read_fresnel(read_table(Path(path)))
    recording.setup |= {k: v for k, v in {"size": size, "pixels": pixels}.items() if v is not None}
    return recording.measurement(frequencies)


def read_geometry(path: str | Path, **options: Any) -> Geometry:
    return read_measurement(path, **options).geometry
