"""The state equation on the smoothest fields of a box, as a preconditioner for TM.

G_DOI damps whatever varies faster than the waves do. So G_DOI = P G_c P^T nearly, where P holds the
box's lowest cosines, and with that operator the equation has only a small dense system. This is the
two-grid method for equations of the second kind, with Galerkin's coarse operator: Atkinson, The
Numerical Solution of Integral Equations of the Second Kind (1997), section 6.2.
"""

from math import ceil, pi

import torch
from torch import Tensor

from isp.physics.convolution import Convolution


class CoarseSolver:
    """For chi on the box of `green`, with cosines of up to `band` radians a cell."""

    def __init__(self, green: Convolution, chi: Tensor, band: float) -> None:
        self.down, self.across = (_cosines(cells, band, chi) for cells in chi.shape)
        self.shape = self.down.shape[1], self.across.shape[1]
        a, b = torch.cartesian_prod(*map(torch.arange, self.shape)).T
        kept = (a / chi.shape[0]) ** 2 + (b / chi.shape[1]) ** 2 <= (band / pi) ** 2
        # G_c joins only cosines that are alike even or odd, along both axes: it has four blocks.
        groups = [kept & (a % 2 + 2 * (b % 2) == parity) for parity in range(4)]
        modes = [torch.stack([a[group], b[group]]).to(chi.device) for group in groups]
        self.sizes, ordered = [group.shape[1] for group in modes], torch.cat(modes, 1)
        self.places = ordered[0] * self.shape[1] + ordered[1]
        spectra = [
            torch.fft.fft(cosines, length, dim=0, norm="ortho")
            for cosines, length in zip((self.down, self.across), green.padded, strict=True)
        ]
        self.blocks = _projected(green.spectrum, spectra, modes)
        (contrast,) = _projected(chi, [self.down, self.across], [ordered])
        matrix = self._radiated(contrast).neg_()
        matrix.diagonal().add_(1)
        self.factors = torch.linalg.lu_factor_ex(matrix)[:2]

    def __call__(self, j: Tensor) -> Tensor:
        """The smooth field of currents (S, height, width) and of those that it induces in chi."""
        across = self.across.to(j.dtype)
        smooth = (_real_times(self.down.T, j) @ across).flatten(1)
        field = torch.linalg.lu_solve(*self.factors, self._radiated(smooth[:, self.places].T))
        smooth.zero_()[:, self.places] = field.T
        return _real_times(self.down, smooth.view(-1, *self.shape) @ across.T)

    def _radiated(self, currents: Tensor) -> Tensor:
        """G_c times the columns, in place."""
        for block, part in zip(self.blocks, currents.split(self.sizes), strict=True):
            part.copy_(block @ part)
        return currents


def _cosines(cells: int, band: float, like: Tensor) -> Tensor:
    """Real orthonormal columns (cells, m), by turns even and odd.

    Cosines are flat at the box's ends, and fields are not. Two powers of x supply the slopes there,
    which leaves a fifth of the error: Lanczos, Discourse on Fourier Series (1966).
    """
    count = ceil(band * cells / pi)
    x = (torch.arange(cells, dtype=torch.float64)[:, None] + 0.5) / cells
    columns = [(x - 0.5) ** torch.arange(3), torch.cos(pi * x * torch.arange(1, count))]
    return torch.linalg.qr(torch.cat(columns, 1)[:, :count]).Q.to(like.real)


def _projected(weights: Tensor, axes: list[Tensor], groups: list[Tensor]) -> list[Tensor]:
    """P^H diag(weights) P for each group (2, n) of columns of P = axes[0] x axes[1].

    The sum over the image is taken one axis at a time, once for each pair of that axis's columns.
    """
    products, places = [], []
    for columns in axes:
        count = columns.shape[1]
        first, second = torch.triu_indices(count, count, device=weights.device)
        place = first.new_zeros(count, count)
        place[first, second] = place[second, first] = torch.arange(len(first), device=first.device)
        products.append((columns.T[first].conj() * columns.T[second]).real.contiguous())
        places.append(place.int())
    sums = _real_times(products[0], _real_times(products[1], weights.T).T)
    matrices = []
    for a, b in groups:
        index = (places[0] * sums.shape[1])[:, a][a].add_(places[1][:, b][b])
        matrices.append(sums.flatten().index_select(0, index.flatten()).view(index.shape))
    return matrices


def _real_times(matrix: Tensor, values: Tensor) -> Tensor:
    """A real matrix times complex ones, at half the cost of a complex product."""
    pairs = torch.view_as_real(values.contiguous()).flatten(-2)
    product = matrix.expand(*values.shape[:-2], -1, -1) @ pairs
    return torch.view_as_complex(product.unflatten(-1, (-1, 2)))
