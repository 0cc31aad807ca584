"""Iterative solve of the state equation: block GMRES over all sources, G_DOI by FFT."""

from typing import NamedTuple

import torch
from torch import Tensor

from isp.physics import contrasts
from isp.physics.coarse import CoarseSolver
from isp.physics.convolution import Convolution
from isp.physics.gmres import block_gmres
from isp.physics.operators import Operators

LEAST_BAND = 1.25  # of the cosines, over the wavenumber in the object: with less, waves escape them
COARSE_STEPS = 4  # that GMRES takes with a preconditioner
COARSE_SHARE = 0.3  # of one step's cost, which is spent on more cosines than the least
# In operations of a matrix product, as timed on a CPU.
FFT_COST = 6_000  # of G_DOI, for a cell of the box
STEP_COST = 2e8  # of a step's small matrices, and its calls
COARSE_COST = 7  # of factoring n cosines, over n^3


class Plan(NamedTuple):
    """For each scene: the cost in operations, and the band of its `CoarseSolver`, or 0 for none."""

    cost: Tensor
    band: Tensor


def plan(ops: Operators, chi: Tensor, room: float) -> Plan:
    """The cheaper way for each of the scenes chi. A preconditioner may take `room` bytes."""
    mean, sources = contrasts.mean_of(chi), len(ops.flat(ops.sources.basis))
    support, kh = mean != 0, abs(ops.geometry.wavenumber * ops.geometry.cell_size)
    unknowns = ops.components * support.sum((1, 2)).double()
    sides = torch.stack([_extent(support.any(1)), _extent(support.any(2))]).double()
    box = sides.prod(0)

    def cost(vectors: Tensor | int, passes: int) -> Tensor:
        each = FFT_COST * box + 8 * passes * vectors * unknowns + STEP_COST / sources
        return vectors * each

    # Alone, GMRES needs a few vectors for each mode that the object holds (Weyl's law).
    plain = cost(6 * sources + 2.5 * kh**2 * mean.abs().sum((1, 2)) / (4 * torch.pi), 3)
    # There are band^2 `density` cosines. A thin box counts as wider: its length sets the cost.
    density = box.maximum(sides.amax(0) ** 2 / 4) / (4 * torch.pi)
    least = (LEAST_BAND * kh) ** 2 * (1 + mean).abs().amax((1, 2)).clamp(min=1) * density
    steps = cost(COARSE_STEPS * sources, 2)
    cosines = least.maximum((COARSE_SHARE * steps / COARSE_STEPS / COARSE_COST) ** (1 / 3))
    coarse = steps + COARSE_COST * cosines**3
    useful = (coarse < plain) & (3 * cosines**2 * chi.itemsize < room) & (2 * cosines < box)
    useful &= ops.components == 1  # in TE, G_DOI does not damp what varies fast
    band = (cosines / density).sqrt()
    return Plan(torch.where(useful, coarse, plain), torch.where(useful, band, 0))


def _extent(occupied: Tensor) -> Tensor:
    """From the first to the last true entry of each row."""
    return ((occupied.cumsum(1) > 0) & (occupied.flip(1).cumsum(1).flip(1) > 0)).sum(1)


class KrylovSolver:
    """Solves (I - s G_DOI chi / s) y = s E_inc on one scene's support; s^2 is the mean chi.

    Sources share one Krylov space, so a resonance found for one is found for all. With a `band`,
    the unknown y leaves out the smooth part of the scattered field, which a `CoarseSolver` adds.
    """

    def __init__(self, ops: Operators, chi: Tensor, band: float) -> None:
        mean = contrasts.mean_of(chi)[0]
        rows, columns = mean.nonzero(as_tuple=True)
        (top, bottom), (left, right) = (map(int, axis.aminmax()) for axis in (rows, columns))
        self.window = ..., slice(top, bottom + 1), slice(left, right + 1)
        self.chi, self.box = chi[self.window], mean[self.window].shape
        self.cells = (rows - top) * self.box[1] + columns - left
        self.root = mean[rows, columns].sqrt()
        self.factor = (chi[..., rows, columns] / self.root)[..., None, :]  # cells as one row
        self.green = ops.polarisation.g_doi(*self.box)
        self.length = ops.components * len(self.cells)  # of one source's vector
        self.coarse = None
        if band:
            assert isinstance(self.green, Convolution)
            self.coarse = CoarseSolver(self.green, self.chi[0], band)

    def __call__(self, incident: Tensor, tolerance: float) -> Tensor:
        """J for the incident fields (1, S, N, N), in that shape."""
        y = block_gmres(self._scatter, self._on_support(incident[0][self.window]), tolerance)
        j = incident.new_zeros(incident.shape)
        j[0][self.window] = self._current(y)[0]
        return j

    def _current(self, y: Tensor) -> tuple[Tensor, Tensor | None]:
        """On the support's bounding box: J = chi (y / s + the smooth field), and that field."""
        values = contrasts.times(self.factor, y.reshape(1, -1, 1, len(self.cells)))[0, :, 0]
        j = values.new_zeros(len(values), *self.box)
        j.flatten(1).scatter_(1, self.cells.expand(len(j), -1), values)
        if self.coarse is None:
            return j, None
        smooth = self.coarse(j)
        return j.addcmul_(self.chi, smooth), smooth

    def _scatter(self, y: Tensor) -> Tensor:
        """s G_DOI J, less its smooth part."""
        j, smooth = self._current(y)
        field = self.green(j)
        return self._on_support(field if smooth is None else field.sub_(smooth))

    def _on_support(self, fields: Tensor) -> Tensor:
        """From fields on the box to the rows s E."""
        values = fields.flatten(1).gather(1, self.cells.expand(len(fields), -1))
        return values.mul_(self.root).view(-1, self.length)
