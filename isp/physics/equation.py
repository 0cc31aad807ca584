"""The state equation J = chi (E_inc + G_DOI J): choice of solver, convergence and gradient."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isp import devices
from isp.physics import contrasts
from isp.physics.arrays import divide, energy
from isp.physics.direct import PANEL, DirectSolver
from isp.physics.gmres import mixture
from isp.physics.krylov import KrylovSolver, plan
from isp.physics.operators import Operators

SOLVERS = ("auto", "direct", "krylov")
TOLERANCE = {torch.complex64: 3e-5, torch.complex128: 1e-10}
MAX_DIRECT_BYTES = 2.2e9  # "auto" factors no larger matrix
ALWAYS_DIRECT = 2.5e9  # operations, as for 32 x 32 cells, below which GMRES saves little
MAX_CYCLES = 6  # restarts of GMRES, or refinements of a direct solve
CPU_BATCH_BYTES = 24e6  # of matrices factored together, so that they stay in the cache
# A GPU waits for each small operation, so it gains from fewer, more padded batches, and from
# factoring: the waits of one GMRES solve cost it as much as this many operations.
PADDING = {True: 1.1, False: 1.6}  # the largest support in a batch over the least, by is_cpu
GPU_KRYLOV_DELAY = 5e10  # on an H100 the two take the same time near 3,000 cells


class ConvergenceError(ValueError):
    """A forward solve missed its tolerance."""


class StateEquation:
    """The scattering problem of B contrasts, as in `contrasts`, ready for any incident fields.

    A `direct` solve factors several scenes together; `equations` groups those for which that pays.
    Otherwise there is one, and `band` is that of its `krylov.plan`.
    """

    def __init__(
        self, ops: Operators, chi: Tensor, direct: bool, band: float, tolerance: float | None
    ) -> None:
        self.ops, self.chi = ops, chi
        self.tolerance = tolerance or TOLERANCE[chi.dtype]
        self.solver: DirectSolver | KrylovSolver
        if direct:
            cells = int(_unknowns(ops, chi).max())
            if (size := cells**2 * chi.itemsize) > MAX_DIRECT_BYTES:
                devices.fits(f"a direct solve on {cells:,} cells", size, chi.device)
            self.solver = DirectSolver(ops, chi)
        else:
            self.solver = KrylovSolver(ops, chi, band)

    @devices.full_precision()
    def current(self, incident: Tensor) -> Tensor:
        """J (B, S, N, N) for incident fields of that shape, or (S, N, N) for all scenes."""
        try:
            return self._refined(incident)
        except torch.linalg.LinAlgError as error:  # of values that overflowed, or are NaN
            raise self._failure(torch.nan) from error

    def _refined(self, incident: Tensor) -> Tensor:
        incident = incident.expand(len(self.chi), -1, -1, -1)
        # Solvers get fields near 1, so that no amplitude overflows single precision.
        scale = float(incident[0, :, ::4, ::4].abs().max()) or 1.0
        if not 1e-6 < scale < 1e6:
            return self._refined(incident / scale) * scale
        j = self._solve(incident, self.tolerance)
        # One mixture of the sources shows the residual of all, at the cost of one FFT.
        weights = mixture(len(self.ops.flat(incident[0])), j)
        driven = contrasts.times(self.chi, self._mix(weights, incident))
        for _ in range(MAX_CYCLES):
            mixed = self._mix(weights, j)
            residual = driven + contrasts.times(self.chi, self.ops.g_doi(mixed)) - mixed
            size = torch.maximum(energy(driven, 3), energy(mixed, 3))
            error = float(divide(energy(residual, 3), size).max().sqrt())
            if error <= self.tolerance:
                return j
            if not error < 1:
                break
            e_tot = contrasts.times(contrasts.inverse(self.chi), j)
            j += self._solve(incident + self.ops.g_doi(j) - e_tot, self.tolerance / error)
        raise self._failure(error)

    def _solve(self, incident: Tensor, tolerance: float) -> Tensor:
        if isinstance(self.solver, DirectSolver):
            return self.solver(incident)
        return self.solver(incident, tolerance / 2)  # as the check weighs the cells otherwise

    def _mix(self, weights: Tensor, fields: Tensor) -> Tensor:
        """The weighted sum over the sources, (B, C, N, N)."""
        return self.ops.unflat(torch.bmm(weights.expand(len(fields), 1, -1), self.ops.flat(fields)))

    def _failure(self, error: float) -> ConvergenceError:
        return ConvergenceError(
            f"the forward solve did not converge: its relative residual is {error:.1e} and the "
            f"tolerance {self.tolerance:.0e}, with |chi| up to {float(self.chi.abs().max()):.3g}. "
            'Try complex128 or solver="direct"'
        )


class InducedCurrent(torch.autograd.Function):
    """J(chi), with dJ = (I - chi G_DOI)^-1 (E_tot dchi), which holds off the support too."""

    @staticmethod
    def forward(ctx: Any, chi: Tensor, equation: StateEquation, incident: Tensor) -> Tensor:
        j = equation.current(incident)
        ctx.equation, ctx.incident = equation, incident
        ctx.save_for_backward(j)
        return j

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # G_DOI is symmetric, so the adjoint problem is the same scene under another illumination.
        ops, incident = ctx.equation.ops, gradient.conj_physical()
        adjoint = ops.g_doi(ctx.equation.current(incident)).add_(incident)
        e_tot = ops.g_doi(ctx.saved_tensors[0]).add_(ctx.incident)
        return contrasts.derivative(ctx.equation.chi, e_tot, adjoint).conj_physical(), None, None


def equations(
    ops: Operators, chi: Tensor, solver: str = "auto", tolerance: float | None = None
) -> Iterator[tuple[list[int], StateEquation]]:
    """Groups of the scenes chi (B, N, N), by index, each with its equation."""
    chi = chi.detach()
    chi = chi * (chi.abs() > torch.finfo(chi.dtype).tiny ** 0.5)  # so that 1/chi is finite
    sizes = _unknowns(ops, chi).tolist()
    direct, bands = _choose(ops, chi, sizes, solver)
    for scenes in _batches(ops, chi, sizes, direct):
        first = scenes[0]
        yield scenes, StateEquation(ops, chi[scenes], direct[first], bands[first], tolerance)


def _batches(
    ops: Operators, chi: Tensor, sizes: list[int], direct: list[bool]
) -> Iterator[list[int]]:
    """Indices of the scenes to solve together: those of like support size, for a direct solve."""
    budget = (CPU_BATCH_BYTES if chi.is_cpu else _allowance(chi.device)) / chi.itemsize
    batch: list[int] = []
    for index in sorted(range(len(chi)), key=sizes.__getitem__):
        if not direct[index]:
            yield [index]
            continue
        full = (len(batch) + 1) * (sizes[index] ** 2 + ops.sources.basis.numel()) > budget
        if batch and (full or sizes[index] > PADDING[chi.is_cpu] * sizes[batch[0]] + PANEL):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _choose(
    ops: Operators, chi: Tensor, sizes: list[int], solver: str
) -> tuple[list[bool], list[float]]:
    """For each scene, whether to factor, by operation counts if "auto"; and GMRES's band."""
    cells, room = np.array(sizes, float), _allowance(chi.device)
    cost = 4 / 3 * cells**3 + (8 * len(ops.flat(ops.sources.basis)) + 300) * cells**2
    cost = np.where(cells**2 * chi.itemsize <= room, cost, np.inf)
    direct = (cells == 0) | (solver == "direct") | (solver == "auto") & (cost < ALWAYS_DIRECT)
    if direct.all():
        return direct.tolist(), [0.0] * len(chi)
    krylov = plan(ops, chi, room)
    iterating = krylov.cost.numpy(force=True) + GPU_KRYLOV_DELAY * chi.is_cuda
    direct |= (solver == "auto") & (cost <= iterating)
    return direct.tolist(), krylov.band.tolist()


def _unknowns(ops: Operators, chi: Tensor) -> Tensor:
    """Of each scene: the components of J on its support."""
    return ops.components * contrasts.mean_of(chi).count_nonzero(dim=(1, 2))


def _allowance(device: torch.device) -> float:
    """Bytes for the factors, which leave a small GPU room for the fields."""
    return min(MAX_DIRECT_BYTES, devices.memory(device) / 4)
