"""The region: those cells of the square that may differ from the background."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp import checks

REACH = 0.4  # cells from a centre: a cell that a shape only grazes stays outside it
type Inside = Callable[[NDArray, NDArray], NDArray]  # whether points (x, y) in metres are inside


def shape_of(region: Any, size: float) -> Inside:
    """From a mask (n, n) over the square, {"radius", "centre"}, or a polygon's {"outline"}."""
    if not isinstance(region, Mapping):
        try:
            mask = np.asarray(region)
        except ValueError:  # rows of unequal length
            mask = np.empty(0)
        if mask.ndim != 2 or mask.shape[0] != mask.shape[1] or not np.isin(mask, (0, 1)).all():
            raise ValueError(
                'region must be a square array of true and false, {"radius": metres} or '
                f'{{"outline": corners}}; got {region!r:.60}'
            )
        return lambda x, y: _in_mask(mask.astype(bool), size, x, y)
    if "radius" in region and region.keys() <= {"radius", "centre"}:
        radius = checks.positive("the region's radius", region["radius"])
        ((at_x, at_y),) = _points("centre", [region.get("centre", (0, 0))], 1)
        return lambda x, y: np.hypot(x - at_x, y - at_y) < radius
    if region.keys() == {"outline"}:
        corners = _points("outline", region["outline"], 3)
        return lambda x, y: _in_polygon(corners, x, y)
    raise ValueError(f"region takes radius and centre, or outline; got {list(region)}")


def cells_of(inside: Inside, axis: NDArray, cell_size: float, antennas: NDArray) -> NDArray:
    """The cells (N, N) that reach inside, less any that holds one of the antennas."""
    probes = [axis + shift * cell_size for shift in (-REACH, 0, REACH)]
    cells = np.logical_or.reduce([inside(x, y[:, None]) for x in probes for y in probes])
    half = cell_size * (0.5 + 1e-9)  # an antenna between two cells is in both, despite rounding
    near_x, near_y = (abs(axis - at[:, None]) <= half for at in antennas.T)
    cells &= ~(near_y.T @ near_x)
    if not cells.any():
        raise ValueError("the region holds no cell: check its units, or add pixels")
    cells.flags.writeable = False
    return cells


def _points(name: str, values: Any, fewest: int) -> NDArray:
    try:
        points = np.array(values, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or len(points) < fewest or not np.isfinite(points).all():
        raise ValueError(f"the region's {name} takes {fewest} or more (x, y); got {values!r:.60}")
    return points


def _in_mask(mask: NDArray, size: float, x: NDArray, y: NDArray) -> NDArray:
    row, column = (
        np.floor((at / size + 0.5) * len(mask)).clip(-1, len(mask)).astype(int) + 1 for at in (y, x)
    )
    return np.pad(mask, 1)[row, column]


def _in_polygon(corners: NDArray, x: NDArray, y: NDArray) -> NDArray:
    """By the count of edges that a ray towards +x crosses."""
    inside = np.zeros(np.broadcast(x, y).shape, bool)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        if y0 != y1:
            inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return inside
