"""Measures of a contrast map (N, N), by which a search and the verdict judge it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from isp.physics.arrays import divide
from isp.physics.geometry import Geometry
from isp.solvers.prior import differences

PAIRS = 8  # independent ones a square wavelength: twice the values that resolve half a wavelength


def side_in_wavelengths(geometry: Geometry) -> float:
    """The domain's, in the background at the highest frequency."""
    return geometry.pixels / geometry.cells_per_wavelength


def least_side(geometry: Geometry) -> float:
    """The same at the lowest frequency."""
    return min(map(side_in_wavelengths, geometry.per_frequency))


def overdetermined(geometry: Geometry) -> bool:
    """Whether the pairs are so many for the domain that a wrong image seldom fits them."""
    reciprocal = len(geometry.transceivers[0]) == geometry.data_shape[-2]
    pairs = geometry.mask.sum((-2, -1)).min() / (2 if reciprocal else 1)
    return bool(pairs >= PAIRS * least_side(geometry) ** 2)


def phase(chi: Tensor, geometry: Geometry) -> Tensor:
    """What each cell adds to a wave's phase, (n - 1) k h, at the lowest frequency."""
    step = abs(geometry.wavenumber) * geometry.size / len(chi)
    return ((1 + chi).sqrt() - 1) * step * min(geometry.wavelengths) / max(geometry.wavelengths)


def delay(chi: Tensor, geometry: Geometry) -> float:
    """The most phase, in radians, that the map adds along a row or column."""
    size = phase(chi, geometry).abs()
    return float(torch.maximum(size.sum(0).max(), size.sum(1).max()))


def outline(chi: Tensor, geometry: Geometry) -> float:
    """The total variation of the index, in radians: k times each edge's length and height."""
    return float(differences(phase(chi, geometry)).abs().norm(dim=0).sum())


def roughness(chi: Tensor, geometry: Geometry) -> float:
    """The outline over the norm: about 4 for one disk of any size, and over 8 for ripples."""
    return outline(chi, geometry) / (float(phase(chi, geometry).norm()) or 1.0)


def distance(chi: Tensor, other: Tensor) -> float:
    """||chi - other|| over the smaller norm."""
    return float(divide((chi - other).norm(), torch.minimum(chi.norm(), other.norm())))


def dilated(image: Tensor, cells: float = 1) -> Tensor:
    """The largest of a real image's values within so many cells along each axis."""
    reach = math.ceil(cells)
    rows = functional.max_pool2d(image[None].float(), (2 * reach + 1, 1), 1, (reach, 0))
    return functional.max_pool2d(rows, (1, 2 * reach + 1), 1, (0, reach))[0]


def resized(image: Tensor, pixels: int) -> Tensor:
    """A complex image (n, n) on another grid over the same domain."""
    parts = torch.view_as_real(image).permute(2, 0, 1)[None]
    parts = functional.interpolate(parts, (pixels, pixels), mode="bilinear", antialias=True)
    return torch.complex(*parts[0])
