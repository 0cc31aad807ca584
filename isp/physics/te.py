"""TE polarisation: the antennas send and measure H_z, and E and J have an x and a y part.

E is scaled to curl(H_z) / k, so that a plane wave has |E| = |H_z|. With g = (i/4) H0(k r),

    G_DOI J = (k^2 + grad div) g * J = -J + curl (g * curl J).

Each curl is a difference along the diagonals, between the cells' centres and their corners. That is
the rotated staggered grid of Saenger, Gold and Shapiro, Wave Motion 31, 77 (2000). Between the
corners, g is made for this grid, so that charges on an edge have their exact static field and waves
their right speed. Pulse functions have neither.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from isp.physics.convolution import Convolution
from isp.physics.geometry import Geometry
from isp.physics.incident import hankel0, hankel1
from isp.physics.interfaces import laminated
from isp.physics.tm import TM, TRAPEZOID_CORRECTION

FOURTH_ORDER = 0.0057  # the mean of the spectrum's next term, less what sampling adds to it
SERIES_BELOW = 0.3  # k r, under which H4 less its poles is lost to rounding


def potential(geometry: Geometry) -> NDArray:
    """g between two corners, by their offset in cells: (2N + 1, 2N + 1), 0 at the centre.

    The curl of the curl has the spectrum d^2 = 2 - 2 cos(a) cos(b) at the spatial frequency
    (a, b) = s (cos t, sin t), where the true one has s^2. With K = k h, the wanted spectrum is

        s^2 / (d^2 (s^2 - K^2)) = 1/d^2 - 1/s^2 + (1 + K^2 (3 - cos 4t) / 24 + ...) / (s^2 - K^2).
    """
    kh, steps = geometry.wavenumber * geometry.cell_size, np.arange(geometry.pixels + 1)
    r = np.hypot(steps[:, None], steps)
    r[0, 0] = np.exp(-TRAPEZOID_CORRECTION)  # where H0 has the corrected rule's value
    x, h0 = kh * r, hankel0(kh, r)
    h0[0, 0] = 1 + 2j / np.pi * (np.log(x[0, 0] / 2) + np.euler_gamma)
    h2 = 2 / x * hankel1(kh, r) - h0
    h4 = (24 / x**2 - 1) * h2 - 3 * (h0 + h2) + 1j / np.pi * (96 / x**4 + 8 / x**2)
    h4 = np.where(abs(x) < SERIES_BELOW, -1j / np.pi * (0.5 + x**2 / 24), h4)
    fourfold = np.cos(4 * np.arctan2(steps[:, None], steps)) * h4
    fourfold[0, 0] = 4j * 24 * FOURTH_ORDER
    waves = 0.25j * (h0 + kh**2 * (3 * h0 - fourfold) / 24)
    quadrant = _static(steps) + np.log(r) / (2 * np.pi) + waves
    return np.pad(quadrant, (geometry.pixels, 0), mode="reflect")


def _static(steps: NDArray) -> NDArray:
    """The grid's static Green's function, of spectrum 1 / d^2, by Gauss-Legendre quadrature.

    It joins only the corners of one colour of a chessboard.
    """
    nodes, weights = special.roots_legendre(len(steps) + 40)
    a = (nodes + 1) * np.pi / 4
    weights, decay = weights / (4 * np.sin(a)), np.cos(a) / (1 + np.sin(a))
    values = (np.cos(np.outer(steps, a)) * weights) @ decay[:, None] ** steps - weights.sum()
    return values * ((steps[:, None] + steps + 1) % 2)


class TE(TM):
    """Fields have the x part of source s in row 2 s of their axis of sources, and y in the next."""

    components = 2

    def __init__(self, geometry: Geometry, tensor: Callable[[NDArray], Tensor]) -> None:
        self.k, self._potential, self._tensor = geometry.wavenumber, potential(geometry), tensor

    @cached_property
    @torch.inference_mode(False)
    def kernel(self) -> Tensor:  # type: ignore[override]
        """(2, 2, 2N - 1, 2N - 1), from a part of J to a part of E."""

        def both_ways(down: int, across: int) -> NDArray:
            rolled = np.roll(self._potential, (down, across), (0, 1))[1:-1, 1:-1]
            return (rolled + rolled[::-1, ::-1]) / 4

        rising, falling = both_ways(1, 1), both_ways(1, -1)
        mean = 2 * both_ways(0, 0) - rising - falling
        mean[len(mean) // 2, len(mean) // 2] -= 1
        skew, shear = 2 * (both_ways(0, 1) - both_ways(1, 0)), rising - falling
        return self._tensor(np.array([[mean + skew, shear], [shear, mean - skew]]))

    def resolved(self, chi: Tensor, split: int) -> Tensor:
        return laminated(chi, split)

    def g_doi(self, height: int, width: int) -> Callable[[Tensor], Tensor]:
        between = Convolution(self._tensor(self._potential / 4), height + 1, width + 1)
        return partial(_curl_curl, between)

    def radial(self, distance: NDArray) -> NDArray:
        return hankel1(self.k, distance) / distance

    def line(self, x: NDArray, y: NDArray, radial: NDArray) -> NDArray:
        return radial * np.broadcast_arrays(-y, x)

    def plane(self, direction: NDArray) -> NDArray:
        return 1j * np.array([direction[1], -direction[0]])


def _curl_curl(between: Convolution, j: Tensor) -> Tensor:
    """-J + curl (g * curl J), for J (..., 2 S, height, width)."""
    j_x, j_y = j[..., 0::2, :, :], j[..., 1::2, :, :]
    rising, falling = j_y - j_x, j_y + j_x
    curl = torch.nn.functional.pad(rising, (0, 1, 0, 1))
    curl[..., 1:, 1:].sub_(rising)
    curl[..., 1:, :-1].add_(falling)
    curl[..., :-1, 1:].sub_(falling)
    h = between(curl)
    rising, falling = h[..., :-1, :-1] - h[..., 1:, 1:], h[..., 1:, :-1] - h[..., :-1, 1:]
    field = j.new_empty(j.shape)  # no view, which autograd would not let callers add to in place
    torch.sub(falling, rising, out=field[..., 0::2, :, :])
    torch.add(falling, rising, out=field[..., 1::2, :, :])
    return field.sub_(j)
