"""Readers of measurements, set-ups and permittivity maps: see docs/measurement-files.md."""

from isp.data.readers.maps import Maps, read_map
from isp.data.readers.measurements import read_geometry, read_measurement

__all__ = ["Maps", "read_geometry", "read_map", "read_measurement"]
