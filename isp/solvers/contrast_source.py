"""Solvers that fit the currents J and the contrast in turn, with no forward solve: CSI and SOM.

Both minimise, summed over frequencies,

    ||E_sca_mea - G_mea J||^2 / ||E_sca_mea||^2 + eta ||chi (E_inc + G_DOI J) - J||^2.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from isp import checks, progress
from isp.physics.arrays import abs2, divide, energy, rms
from isp.physics.backprop import backpropagated_current, contrast_fit
from isp.physics.operators import Operators
from isp.physics.physics import Physics
from isp.physics.subspace import signal_subspace
from isp.solvers.base import Solution, require_phase
from isp.solvers.prior import differences, differences_adjoint

CHECK_EVERY = 10
JACOBI_SWEEPS = 8


class Currents:
    """One scene's J (S, N, N) at one frequency, moved by Polak-Ribiere conjugate gradients."""

    def __init__(self, ops: Operators, data: Tensor) -> None:
        self.ops = ops
        # In units that bring E_inc near 1, so that no product of fields underflows.
        unit = ops.e_inc.abs().mean()
        self.data, e_inc = data / unit, ops.e_inc / unit
        self.incident_power = abs2(e_inc).sum(0)
        self.data_weight = 1 / (float(energy(self.data.to(torch.complex128), 2)) or 1.0)
        self.j = self.start().contiguous()
        self.e_tot = ops.g_doi(self.j).add_(e_inc)
        self.predicted = ops.g_mea(self.j)
        self.gradient = self.direction = torch.zeros_like(self.j)

    def start(self) -> Tensor:
        return backpropagated_current(self.ops, self.data)

    def state_weight(self, chi: Tensor) -> float:
        """eta = 1 / ||chi E_inc||^2."""
        return 1 / (float((abs2(chi) * self.incident_power).sum()) or 1.0)

    def allowed(self, gradient: Tensor) -> Tensor:
        return gradient

    def dot(self, a: Tensor, b: Tensor) -> Tensor:
        """Re <a, b> for each source, (S, 1)."""
        rows = (torch.view_as_real(z).reshape(len(self.data), -1) for z in (a, b))
        return torch.linalg.vecdot(*rows)[:, None]

    def update(self, chi: Tensor) -> float:
        """One step with an exact line search for each source. Returns the state term before it."""
        ops, eta, weight, dot = self.ops, self.state_weight(chi), self.data_weight, self.dot
        state_error = (chi * self.e_tot).sub_(self.j)
        gradient = ops.g_doi_adjoint(chi.conj_physical() * state_error).sub_(state_error)
        data_error = (self.predicted - self.data).mul_(weight / eta)
        gradient = self.allowed(gradient.add_(ops.g_mea_adjoint(data_error)))
        power = dot(gradient, gradient)
        beta = divide(power - dot(gradient, self.gradient), dot(self.gradient, self.gradient))
        direction = ops.unflat(ops.flat(self.direction) * beta.clamp(min=0)).add_(gradient)
        self.gradient, self.direction = gradient, direction

        radiated, measured = ops.g_doi(direction), ops.g_mea(direction)
        state = (chi * radiated).sub_(direction)
        curvature = dot(state, state) + dot(measured, measured) * (weight / eta)
        step = -divide(dot(gradient, direction), curvature).to(chi.dtype)
        ops.flat(self.j).addcmul_(ops.flat(direction), step)
        ops.flat(self.e_tot).addcmul_(ops.flat(radiated), step)
        self.predicted.addcmul_(measured, step)
        return eta * float(dot(state_error, state_error).sum())


class SubspaceCurrents(Currents):
    """J = J_det + J_amb: the data fix the strongly radiating part, and only the rest moves."""

    def __init__(self, ops: Operators, data: Tensor, cut: float) -> None:
        self.subspace = signal_subspace(ops, cut)
        super().__init__(ops, data)
        self.weight = 1 / (float(energy(self.j, 3)) or 1.0)

    def start(self) -> Tensor:
        return self.subspace.deterministic(self.data)

    def state_weight(self, chi: Tensor) -> float:
        """eta = 1 / ||J_det||^2."""
        return self.weight

    def allowed(self, gradient: Tensor) -> Tensor:
        return gradient.sub_(self.subspace.part_of(gradient))


@dataclass(frozen=True)
class CSI:
    """Contrast source inversion, within physical bounds.

    P. M. van den Berg and R. E. Kleinman, Inverse Problems 13, 1607 (1997). MR-CSI is that of
    van den Berg, van Broekhoven and Abubakar, Inverse Problems 15, 1325 (1999).

    Args:
        multiplicative: multiply the cost by a weighted total variation (MR-CSI).
        tolerance: stop when ten iterations change chi by less than this share.
    """

    iterations: int = 400
    multiplicative: bool = False
    tolerance: float = 0.003

    def __post_init__(self) -> None:
        checks.integer("iterations", self.iterations)
        checks.flag("multiplicative", self.multiplicative)
        checks.number("tolerance", self.tolerance, 0, 1)

    def currents(self, ops: Operators, data: Tensor) -> Currents:
        return Currents(ops, data)

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        physics = Physics(physics, e_sca_mea)
        require_phase(type(self).__name__, physics)
        chi, converged, history = zip(*(self.solve(physics, d) for d in e_sca_mea), strict=True)
        return Solution(torch.stack(chi), torch.tensor(converged), list(history))

    def solve(self, physics: Physics, e_sca_mea: Tensor) -> tuple[Tensor, bool, list[float]]:
        """One scene's chi, whether it converged, and the misfit of G_mea J by iteration."""
        all_currents = [self.currents(ops, data) for ops, data in physics.ops.zip(e_sca_mea)]
        measured = physics.ops.join([currents.data for currents in all_currents])
        chi = torch.ones_like(all_currents[0].j[0])
        chi = checked = physics.project(divide(*_contrast_terms(all_currents, chi)))
        history = []
        for iteration in range(1, self.iterations + 1):
            state_term = sum(currents.update(chi) for currents in all_currents)
            predicted = physics.ops.join([currents.predicted for currents in all_currents])
            history.append(float(rms(physics.misfit(predicted, measured))))
            progress.step(f"misfit {history[-1]:.1%}")
            data_term = len(all_currents) * history[-1] ** 2
            overlap, power = _contrast_terms(all_currents, chi)
            if self.multiplicative and state_term:
                floor = state_term / len(all_currents)
                chi = _smoothed(chi, overlap, power, data_term + state_term, floor)
            else:
                chi = divide(overlap, power)
            chi = physics.project(chi)
            if iteration % CHECK_EVERY == 0:
                if (chi - checked).norm() <= self.tolerance * chi.norm():
                    return chi, True, history
                checked = chi
        return chi, False, history


@dataclass(frozen=True)
class SOM(CSI):
    """The subspace-based optimisation method, within physical bounds.

    X. Chen, IEEE Trans. Geoscience and Remote Sensing 48, 42 (2010).

    Args:
        cut: singular values of G_mea above this share of the largest give J_det.
    """

    cut: float = 0.4

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("cut", self.cut, 1e-3, 0.99)

    def currents(self, ops: Operators, data: Tensor) -> Currents:
        return SubspaceCurrents(ops, data, self.cut)


def _contrast_terms(all_currents: list[Currents], chi: Tensor) -> tuple[Tensor, Tensor]:
    """sum eta J conj(E_tot) and sum eta |E_tot|^2, whose ratio minimises the state term."""
    overlap, power = torch.zeros_like(chi), torch.zeros_like(chi.real)
    for currents in all_currents:
        eta, terms = currents.state_weight(chi), contrast_fit(currents.j, currents.e_tot, 0)
        overlap.add_(terms[0], alpha=eta)
        power.add_(terms[1], alpha=eta)
    return overlap, power


def _smoothed(chi: Tensor, overlap: Tensor, power: Tensor, cost: float, floor: float) -> Tensor:
    """Minimise cost x mean (|grad new|^2 + floor) / (|grad chi|^2 + floor), to first order.

    That is (power + cost D^T b D) new = overlap, with b the mean's weights, by Jacobi sweeps.
    """
    b = cost / chi.numel() / (abs2(differences(chi)).sum(0) + floor)
    diagonal = power + 2 * b + b.roll(1, -1) + b.roll(1, -2)
    new = chi
    for _ in range(JACOBI_SWEEPS):
        new = new + (overlap - power * new - differences_adjoint(b * differences(new))) / diagonal
    return new
