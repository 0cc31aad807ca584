"""A map's values along a straight cut."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import center_of_mass, label, map_coordinates, uniform_filter

from isp import checks
from isp.physics.geometry import Geometry


def through_peak(strength: NDArray, geometry: Geometry) -> NDArray:
    """The ends (2, 2) of the cut across the square, through its centre and a real map's peak.

    The peak is the middle of the strongest part, as a plateau's largest cell may lie on its rim.
    """
    smooth, towards = uniform_filter(strength, 3), np.zeros(2)
    if smooth.max() > 0:
        parts = label(smooth > smooth.max() / 2)[0]
        row, column = center_of_mass(smooth, parts, parts.flat[smooth.argmax()])
        towards = geometry.axis[0] + geometry.cell_size * np.array([column, row])
    towards = towards if abs(towards).max() > geometry.cell_size else np.array([1.0, 0.0])
    return np.outer([-1, 1], towards / max(towards, key=abs) * geometry.axis[-1])


def ends_of(cut: Any, geometry: Geometry) -> NDArray:
    """A user's [x0, y0, x1, y1], or two points, in metres, as (2, 2)."""
    half = geometry.size / 2
    values = np.ravel(np.array(cut, object)).tolist()
    ends = np.array([checks.number("each of cut, in metres,", v, -half, half) for v in values])
    if len(ends) != 4 or (ends[:2] == ends[2:]).all():
        raise ValueError(f"cut must be its two ends, [x0, y0, x1, y1]; got {cut!r}")
    return ends.reshape(2, 2)


def along(ends: NDArray, image: NDArray, geometry: Geometry) -> tuple[NDArray, NDArray]:
    """Points (K, 2) in metres, two a cell, and the image there by linear interpolation."""
    count = round(2 * float(np.linalg.norm(ends[1] - ends[0])) / geometry.cell_size) + 2
    points = np.linspace(ends[0], ends[1], count)
    cells = (points[:, ::-1].T - geometry.axis[0]) / geometry.cell_size
    values = map_coordinates(image, cells, order=1, mode="nearest")
    # Both parts of a complex NaN, or the conductivity of metal would seem to be zero.
    return points, np.where(np.isnan(values), values * np.nan, values)
