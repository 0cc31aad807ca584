"""Edges inside cells.

A cell whose value lies between those of its neighbours holds an edge between them. That matters in
TE, where the field across an edge jumps, and at metal, of which a trace would fill the cell. The
edge is taken to be straight, with the cell's own mean: the volume-of-fluid method of D. L. Youngs,
in Numerical Methods for Fluid Dynamics, 273 (1982).
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from isp.physics.arrays import abs2, blurred, divide, split_cells

METAL = 1e6j  # a contrast, or an eps_r, that stands for a perfect conductor
OPAQUE = 10.0  # Im of the refractive index from which a cell conducts: a skin of 1/60 wavelength
TRACE = 10.0  # of contrast, under which a cell beside metal holds none
SLIGHT = 0.02  # a step in eps_r that is not sharpened, so that the result stays smooth in chi
BISECTIONS = 16
WIDTH = 0.7  # cells over which a conductor's outline is smoothed, to give the distance from it
SHELL = 3  # cells of a conductor that are kept, as no field passes them
# The grid's exact static G of a cell on itself exceeds the corrected rule's by this, over (k h)^2.
LATTICE = 0.0488


class Edges(NamedTuple):
    """Of each cell of maps (B, N, N): chi = low + share (high - low)."""

    low: Tensor
    high: Tensor
    share: Tensor
    normal: Tensor  # (B, N, N, 2), the x and y of a unit vector towards `high`

    @classmethod
    def of(cls, chi: Tensor) -> "Edges":
        around = functional.pad(chi, (1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1).flatten(3)
        size = abs2(1 + around)
        low, high = (
            around.gather(3, n)[..., 0] for n in (size.argmin(3, True), size.argmax(3, True))
        )
        step = (high - low)[..., None]
        shares = divide(((around - low[..., None]) * step.conj()).real, abs2(step))
        sobel = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]]).to(shares)
        slope = shares @ torch.stack([sobel.flatten(), sobel.T.flatten()], 1)
        normal = slope / (slope.square().sum(3, True) + 1e-12).sqrt()
        return cls(low, high, shares[..., 4].clamp(0, 1), normal)

    def fractions(self, split: int) -> Tensor:
        """The share of `high` in each part of the split cells, whose mean is the cell's."""
        cut = (self.share > 0) & (self.share < 1)
        steps = (torch.arange(split).to(self.share) - (split - 1) / 2)[:, None].expand(-1, split)
        heights = self.normal[cut] @ torch.stack([steps.T.flatten(), steps.flatten()]) + 0.5
        share = self.share[cut][:, None]
        with torch.no_grad():
            offset = torch.zeros_like(share)
            for n in range(BISECTIONS):
                short = share - (heights + offset).clamp(0, 1).mean(1, True)
                offset += short.sign() * (split + 1) / 2 ** (n + 1)
        # One Newton step makes the mean exact, and carries the gradient.
        parts = (heights + offset).clamp(0, 1)
        free = ((parts > 0) & (parts < 1)).to(parts)
        parts = parts + divide(free, free.mean(1, True)) * (share - parts.mean(1, True))
        fractions = self.share[..., None].repeat(1, 1, 1, split**2).index_put((cut,), parts)
        return functional.pixel_shuffle(fractions.movedim(3, 1), split)[:, 0]


def laminated(chi: Tensor, split: int) -> Tensor:
    """For TE, chi (B, N, N) on split cells, as tensors (B, 2, 2, n, n).

    Along an edge eps_r is the mean of its two sides, and across it their harmonic mean: Kottke,
    Farjadpour and Johnson, Physical Review E 77, 036611 (2008).
    """
    if is_metal(chi).any():
        raise ValueError("metal can be simulated in TM polarisation only")
    edges = Edges.of(chi)
    step = abs2(edges.high - edges.low) / abs2(1 + edges.low).clamp(min=1e-6)
    strength = step * (edges.share * (1 - edges.share)) ** 2
    sharp = strength / (strength + SLIGHT**2)
    fraction = edges.fractions(split)
    chi, low, high, share, sharp, x, y = (
        split_cells(image, split) for image in (chi, *edges[:3], sharp, *edges.normal.unbind(3))
    )
    along = chi + sharp * (fraction - share) * (high - low)
    crossed = 1 + low + (1 - fraction) * (high - low)
    deficit = sharp * fraction * (1 - fraction) * (high - low) * divide(high - low, crossed)
    rows = [along - deficit * x * x, -deficit * x * y], [-deficit * x * y, along - deficit * y * y]
    return torch.stack([torch.stack(row, 1) for row in rows], 1)


def is_metal(chi: Tensor) -> Tensor:
    return (1 + chi.detach()).sqrt().imag.abs() >= OPAQUE


def without_metal(chi: Tensor) -> tuple[Tensor, Edges]:
    """The dielectric part of maps (B, N, N), and the edges of their metal."""
    if not is_metal(chi).any():
        return chi, Edges(chi, chi, torch.zeros_like(chi.real), chi)
    metal = Edges.of(chi.detach()).high
    metal = metal * is_metal(metal)
    part = divide((chi.detach() * metal.conj()).real, abs2(metal)) * metal
    part = part * (part.abs() > TRACE)
    # Rounding leaves a little of so large a number.
    rest = torch.where(part.abs() > 0.999 * metal.abs(), 0, chi - part)
    return rest, Edges.of(part)


def conducting(chi: Tensor, split: int, kh: complex) -> Tensor:
    """For TM, chi (B, N, N) on split cells, with each conductor as a sheet of the same effect.

    The field must vanish on the conductor's surface, between two cells' centres. A cell at the
    share t of their distance from it takes chi (k h)^2 = 1 - 1/t, after Gibou, Fedkiw, Cheng and
    Kang, J. Computational Physics 176, 205 (2002). The skin depth adds to that distance.
    """
    rest, edges = without_metal(chi)
    rest = split_cells(rest, split)
    if not edges.share.any():
        return rest
    metal = torch.where(edges.low == 0, edges.high, edges.low)
    share = torch.where(edges.low == 0, edges.share, 1)  # of any metal, where two meet
    fraction = edges._replace(share=share).fractions(split)
    level = blurred(fraction, WIDTH).clamp(1e-4, 1 - 1e-4)
    # What is thinner than the smoothing would vanish, and keeps its cells.
    distance = -torch.special.ndtri(level) * (WIDTH**2 + 1 / 12) ** 0.5
    distance = torch.where(fraction == 1, distance.clamp(max=-0.25), distance)
    inside = distance <= 0
    skin = split_cells(1j * (metal != 0) / ((1 + metal).sqrt() * kh), split)
    padded, weight = functional.pad(distance, (1, 1, 1, 1), value=1), torch.zeros_like(rest)
    for beside in (
        padded[:, 2:, 1:-1],
        padded[:, :-2, 1:-1],
        padded[:, 1:-1, 2:],
        padded[:, 1:-1, :-2],
    ):
        crossing = (beside <= 0) & ~inside
        weight += torch.where(crossing, (distance - beside) / (distance + skin) - 1, 0)
    outside = functional.pad(~inside, (SHELL,) * 4, value=True).float()
    shell = functional.max_pool2d(outside, 2 * SHELL + 1, 1)
    sheet = torch.where(inside, shell / LATTICE, weight / (1 + LATTICE * weight))
    return rest * ~inside - sheet / kh**2
