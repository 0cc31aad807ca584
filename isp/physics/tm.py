"""TM polarisation: the field E_z and the current J_z, one number a cell."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from isp.physics.convolution import Convolution
from isp.physics.geometry import Geometry
from isp.physics.incident import hankel0
from isp.physics.interfaces import conducting

TRAPEZOID_CORRECTION = 1.3105329259115095  # of the square lattice's logarithmic singularity


def quadrature(geometry: Geometry) -> tuple[complex, complex]:
    """The weight c in G = c H0(k r), and the value of G for a cell on itself."""
    k, h = geometry.wavenumber, geometry.cell_size
    if geometry.kernel == "richmond":
        ka = k * h / np.sqrt(np.pi)
        scale = 0.5j * np.pi * ka
        return scale * special.jv(1, ka), scale * special.hankel1(1, ka) - 1
    c = 0.25j * (k * h) ** 2
    return c, c * (1 + 2j / np.pi * (np.log(k * h / 2) + np.euler_gamma - TRAPEZOID_CORRECTION))


def green_kernel(geometry: Geometry) -> NDArray:
    """G_DOI between two cells, by their offset: (2N - 1, 2N - 1), offset 0 at the centre."""
    c, own = quadrature(geometry)
    steps = np.arange(geometry.pixels) * geometry.cell_size
    distance = np.hypot(steps[:, None], steps)
    distance[0, 0] = geometry.cell_size
    quadrant = c * hankel0(geometry.wavenumber, distance)
    quadrant[0, 0] = own
    return np.pad(quadrant, (geometry.pixels - 1, 0), mode="reflect")


class TM:
    """What a polarisation decides of the operators at one frequency.

    Args:
        tensor: makes a tensor of the wanted precision and device.

    Attributes:
        components: of a field in the domain.
        kernel: G_DOI between two cells, by their offset.
    """

    components = 1

    def __init__(self, geometry: Geometry, tensor: Callable[[NDArray], Tensor]) -> None:
        self.k, self.kernel = geometry.wavenumber, tensor(green_kernel(geometry))
        self.kh = self.k * geometry.cell_size

    def resolved(self, chi: Tensor, split: int) -> Tensor:
        """On this grid, maps (B, N, N) of cells `split` times as wide, with the edges in them."""
        return conducting(chi, split, self.kh)

    def g_doi(self, height: int, width: int) -> Callable[[Tensor], Tensor]:
        """G_DOI on a box of cells."""
        return Convolution(self.kernel, height, width)

    def radial(self, distance: NDArray) -> NDArray:
        """The factor of `line` that depends on the distance alone."""
        return hankel0(self.k, distance)

    def line(self, x: NDArray, y: NDArray, radial: NDArray) -> NDArray:
        """The field (components, N, N) of a line source's H0(k r), at offsets (x, y) from it."""
        return radial[None]

    def plane(self, direction: NDArray) -> NDArray:
        """The field (components,) of a plane wave of unit amplitude."""
        return np.ones(1)
