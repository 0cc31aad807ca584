"""The state equation J = chi (E_inc + G_DOI J): choice of solver, convergence and gradient."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import divide, energy
from isp.physics.direct import PANEL, DirectSolver
from isp.physics.krylov import KrylovSolver
from isp.physics.operators import Operators

SOLVERS = ("auto", "direct", "krylov")
TOLERANCE = {torch.complex64: 3e-5, torch.complex128: 1e-10}
MAX_DIRECT_BYTES = 2.2e9  # "auto" factors no larger matrix
MAX_CYCLES = 6  # restarts of GMRES, or refinements of a direct solve
BATCH_BYTES = {"cpu": 24e6, "cuda": 2e9}  # matrices factored together


class ConvergenceError(ValueError):
    """A forward solve missed its tolerance."""


class StateEquation:
    """The scattering problem of chi (B, N, N), ready for any incident fields.

    Several scenes are factored together; `batches` groups those for which that pays.
    """

    def __init__(
        self, ops: Operators, chi: Tensor, solver: str = "auto", tolerance: float | None = None
    ) -> None:
        self.ops, self.chi = ops, chi
        self.tolerance = tolerance or TOLERANCE[chi.dtype]
        self.solve: Callable[[Tensor], Tensor]
        if len(chi) > 1 or _use_direct(ops, chi, solver)[0]:
            cells = int(chi.count_nonzero(dim=(1, 2)).max())
            if cells**2 * chi.itemsize > MAX_DIRECT_BYTES:
                checks.fits_memory(f"a direct solve on {cells:,} cells", cells**2 * chi.itemsize)
            self.solve = DirectSolver(ops, chi)
        else:
            self.solve = KrylovSolver(ops, chi, self.tolerance / 2)

    def current(self, incident: Tensor) -> Tensor:
        """J (B, S, N, N) for incident fields of that shape, or (S, N, N) for all scenes."""
        incident = incident.expand(len(self.chi), -1, -1, -1)
        # Solvers get fields near 1, so that no amplitude overflows single precision.
        scale = float(incident[0, :, ::4, ::4].abs().max()) or 1.0
        if not 1e-6 < scale < 1e6:
            return self.current(incident / scale) * scale
        j = self.solve(incident)
        # One mixture of the sources shows the residual of all, at the cost of one FFT.
        index = torch.arange(incident.shape[1], device=j.device)
        mixture = torch.exp(1j * index.square()).to(j.dtype)
        mixed_incident = _mix(mixture, incident)
        for _ in range(MAX_CYCLES):
            mixed = _mix(mixture, j)
            driven = self.chi * mixed_incident
            residual = driven + self.chi * self.ops.g_doi(mixed) - mixed
            size = torch.maximum(energy(driven, 2), energy(mixed, 2))
            error = float(divide(energy(residual, 2), size).max().sqrt())
            if error <= self.tolerance:
                return j
            if not error < 1:
                break
            chi = self.chi[:, None]
            j += self.solve(incident + self.ops.g_doi(j) - divide(j, chi))
        raise ConvergenceError(
            f"the forward solve did not converge: its relative residual is {error:.1e} and the "
            f"tolerance {self.tolerance:.0e}, with |chi| up to {float(self.chi.abs().max()):.3g}. "
            'Try complex128 or solver="direct"'
        )

    def total_field(self, incident: Tensor) -> Tensor:
        """E_tot = E_inc + G_DOI J, on the whole grid."""
        return self.ops.g_doi(self.current(incident)).add_(incident)


class InducedCurrent(torch.autograd.Function):
    """J(chi), with dJ = (I - chi G_DOI)^-1 (E_tot dchi), which holds off the support too."""

    @staticmethod
    def forward(ctx: Any, chi: Tensor, equation: StateEquation) -> Tensor:
        j = equation.current(equation.ops.e_inc)
        ctx.equation = equation
        ctx.save_for_backward(j)
        return j

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # G_DOI is symmetric, so the adjoint problem is the same scene under another illumination.
        ops = ctx.equation.ops
        adjoint = ctx.equation.total_field(gradient.conj_physical())
        e_tot = ops.g_doi(ctx.saved_tensors[0]).add_(ops.e_inc)
        return e_tot.mul_(adjoint).sum(1).conj_physical(), None


def batches(ops: Operators, chi: Tensor, solver: str = "auto") -> Iterator[list[int]]:
    """Indices of the scenes to solve together: those of like support size, for a direct solve."""
    direct = _use_direct(ops, chi, solver)
    sizes = chi.count_nonzero(dim=(1, 2)).tolist()
    budget = BATCH_BYTES.get(chi.device.type, BATCH_BYTES["cpu"]) / chi.itemsize
    batch: list[int] = []
    for index in sorted(range(len(chi)), key=sizes.__getitem__):
        if not direct[index]:
            yield [index]
            continue
        full = (len(batch) + 1) * (sizes[index] ** 2 + ops.e_inc.numel()) > budget
        if batch and (full or sizes[index] > 1.1 * sizes[batch[0]] + PANEL):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _use_direct(ops: Operators, chi: Tensor, solver: str) -> list[bool]:
    """For each scene, whether to factor: by the two solvers' operation counts, if "auto"."""
    cells = chi.count_nonzero(dim=(1, 2)).double()
    if solver != "auto":
        return ((cells == 0) | (solver == "direct")).tolist()
    sources = len(ops.e_inc)
    direct = 4 / 3 * cells**3 + (8 * sources + 300) * cells**2
    # GMRES needs a few vectors for each mode that the object holds (Weyl's law).
    phase = abs(ops.geometry.wavenumber * ops.geometry.cell_size) ** 2
    vectors = 6 * sources + 2.5 * phase * chi.abs().sum((1, 2)).double() / (4 * torch.pi)
    krylov = cells * vectors * (24 * vectors + 12_000) + 2e8 * vectors / sources
    return ((direct <= krylov) & (cells**2 * chi.itemsize <= MAX_DIRECT_BYTES)).tolist()


def _mix(weights: Tensor, fields: Tensor) -> Tensor:
    """The weighted sum over sources of fields (B, S, N, N)."""
    return torch.stack([weights @ scene.flatten(1) for scene in fields]).view_as(fields[:, 0])
