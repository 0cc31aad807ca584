"""The linear map from a change of contrast to the change of the measurements."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from isp.physics.arrays import abs2, divide
from isp.physics.operators import Operators, derived
from isp.physics.state import StateEquation

TOLERANCE = 2e-3  # of the forward solves, well below any measurement's noise


class Jacobian:
    """A[s, r; x] = U_s(x) V_r(x), with V = `basis` @ `modes`, on n cells.

    With V = G_mea this is the data equation of the Born methods. With V the total fields of
    G_mea's rows it is, by reciprocity, the exact derivative.

    Args:
        u: (..., S, n).
        modes: (K, n).
        basis: (R, K), or None for the identity.
        weights: (..., S, R), a factor on each measurement; zero where none was made.
    """

    def __init__(self, u: Tensor, modes: Tensor, basis: Tensor | None, weights: Tensor) -> None:
        self.u, self.modes, self.basis, self.weights = u, modes, basis, weights

    def __call__(self, change: Tensor) -> Tensor:
        """(..., n) to (..., S, R)."""
        data = (self.u * change[..., None, :]) @ self.modes.T
        return (data if self.basis is None else data @ self.basis.T) * self.weights

    def adjoint(self, data: Tensor) -> Tensor:
        data = data.conj() * self.weights
        fields = (data if self.basis is None else data @ self.basis) @ self.modes
        return fields.mul_(self.u).sum(-2).conj_physical()

    def sensitivity(self) -> Tensor:
        """The diagonal of A^H A, (..., n), as if each source had every receiver in part."""
        mean_weight = self.weights.square().mean(-1)[..., None]
        return (abs2(self.u) * mean_weight).sum(-2) * abs2(self.modes).sum(0)


def normal(jacobians: Sequence[Jacobian], change: Tensor) -> Tensor:
    """A^H A change, for the Jacobians of several frequencies stacked."""
    first, *others = (jacobian.adjoint(jacobian(change)) for jacobian in jacobians)
    return sum(others, first)


def largest_eigenvalue(apply: Callable[[Tensor], Tensor], start: Tensor, steps: int = 8) -> Tensor:
    """An upper estimate, (..., 1), for a Hermitian map of vectors (..., n), by power iteration."""
    vector = start
    for _ in range(steps):
        vector = apply(divide(vector, vector.norm(dim=-1, keepdim=True)))
    return 1.15 * vector.norm(dim=-1, keepdim=True)


class Scattering:
    """The forward problem solved at one contrast (N, N) and one frequency."""

    def __init__(self, ops: Operators, chi: Tensor) -> None:
        self.ops = ops
        self.equation = StateEquation(ops, chi[None], tolerance=TOLERANCE)
        self.j = self.equation.current(ops.e_inc)[0]
        self.e_sca_mea = ops.g_mea(self.j)

    @cached_property
    def fields(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """U (S, N * N), and the modes (K, N * N) and basis of V."""
        e_tot = self.ops.g_doi(self.j).add_(self.ops.e_inc).flatten(1)
        if (factor := _reciprocal_factor(self.ops)) is not None:
            return e_tot, e_tot * factor, None
        basis, modes = self.ops.receiver_modes
        return e_tot, self.equation.total_field(modes)[0].flatten(1), basis

    def linearised(
        self, cells: Tensor | slice, weight: float, balanced: bool = False
    ) -> tuple[Jacobian, Callable[[Tensor], Tensor]]:
        """W A on `cells`, and the weighting W to apply to a residual (S, R).

        W is `weight`. If `balanced`, it also turns down the mixtures of sources, and of receivers,
        whose fields are strongest in the cells. Those excite the object's resonances, where the
        linearisation fails first. Mixing needs every pair to be measured.
        """
        u, modes, basis = self.fields
        u, modes, weights = u[:, cells], modes[:, cells], self.ops.mask * weight
        if not (balanced and self.ops.geometry.mask.all()):
            return Jacobian(u, modes, basis, weights), lambda residual: residual * weight
        left, right = _levelling(u), _levelling(modes)
        receivers = right if basis is None else right @ basis.mH
        jacobian = Jacobian(left @ u, right @ modes, None, weights[:, : len(modes)])
        return jacobian, lambda residual: left @ residual @ receivers.T * weight


def _levelling(fields: Tensor) -> Tensor:
    """(I + Gram / its median eigenvalue)^(-1/2), for fields (count, n)."""
    power, mixtures = torch.linalg.eigh(fields @ fields.mH)
    typical = power[len(power) // 2].clamp(min=power[-1] / 100)
    return mixtures * (1 + power / typical).rsqrt() @ mixtures.mH


@derived
def _reciprocal_factor(ops: Operators) -> complex | None:
    """G_mea / E_inc where the receivers are the sources, so that V needs no solve of its own."""
    sources, receivers = ops.geometry.sources, ops.geometry.receivers
    if sources is None or sources.shape != receivers.shape:
        return None
    if np.abs(sources - receivers).max() > 1e-6 * ops.geometry.size:
        return None
    return complex(torch.div(ops.receiver_rows[0, 0, 0], ops.e_inc[0, 0, 0]))
