"""A map's values along a straight cut."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import center_of_mass, label, map_coordinates, sum_labels

from isp import checks
from isp.physics.geometry import Geometry


def peak(strength: NDArray, geometry: Geometry) -> NDArray:
    """x and y of the middle of a real map's strongest part, in metres; NaN if it is empty.

    That part is the connected set of cells over half the maximum that holds the most. Its largest
    cell would not serve, as that of a plateau may lie on its rim.
    """
    parts, count = label(strength > strength.max() / 2)
    if not count:
        return np.full(2, np.nan)
    strongest = 1 + sum_labels(strength, parts, range(1, count + 1)).argmax()
    row, column = center_of_mass(strength, parts, strongest)
    return geometry.axis[0] + geometry.cell_size * np.array([column, row])


def through_peak(strength: NDArray, geometry: Geometry) -> NDArray:
    """The ends (2, 2) of the cut across the square, through its centre and a real map's `peak`."""
    towards = np.nan_to_num(peak(strength, geometry))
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
