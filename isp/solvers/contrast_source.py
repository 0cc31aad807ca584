"""Solvers that fit the currents J and the contrast in turn, with no forward solve: CSI and SOM.

Both minimise, summed over frequencies,

    ||E_sca_mea - G_mea J||^2 / ||E_sca_mea||^2 + eta ||chi (E_inc + G_DOI J) - J||^2.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import abs2, divide, energy
from isp.physics.backprop import backpropagated_current, contrast_fit
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators, derived
from isp.solvers.base import Solution, by_frequency, physical
from isp.solvers.prior import differences, differences_adjoint

CHECK_EVERY = 10
JACOBI_SWEEPS = 8


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """Re <a, b> for each source, (S,)."""
    return torch.linalg.vecdot(*(torch.view_as_real(z).flatten(1) for z in (a, b)))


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
        self.data_error = ops.g_mea(self.j) - self.data
        self.gradient = self.direction = torch.zeros_like(self.j)

    def start(self) -> Tensor:
        return backpropagated_current(self.ops, self.data)

    def state_weight(self, chi: Tensor) -> float:
        """eta = 1 / ||chi E_inc||^2."""
        return 1 / (float((abs2(chi) * self.incident_power).sum()) or 1.0)

    def allowed(self, gradient: Tensor) -> Tensor:
        return gradient

    def update(self, chi: Tensor) -> float:
        """One step with an exact line search for each source. Returns the state term before it."""
        ops, eta, weight = self.ops, self.state_weight(chi), self.data_weight
        state_error = (chi * self.e_tot).sub_(self.j)
        gradient = ops.g_doi_adjoint(chi.conj_physical() * state_error).sub_(state_error)
        gradient = self.allowed(gradient.add_(ops.g_mea_adjoint(self.data_error * (weight / eta))))
        power = _dot(gradient, gradient)
        beta = divide(power - _dot(gradient, self.gradient), _dot(self.gradient, self.gradient))
        direction = torch.addcmul(gradient, self.direction, beta.clamp(min=0)[:, None, None])
        self.gradient, self.direction = gradient, direction

        radiated, measured = ops.g_doi(direction), ops.g_mea(direction)
        state = (chi * radiated).sub_(direction)
        curvature = _dot(state, state) + _dot(measured, measured) * (weight / eta)
        step = -divide(_dot(gradient, direction), curvature).to(chi.dtype)[:, None]
        self.j.addcmul_(direction, step[..., None])
        self.e_tot.addcmul_(radiated, step[..., None])
        self.data_error.addcmul_(measured, step)
        return eta * float(_dot(state_error, state_error).sum())

    @property
    def data_term(self) -> float:
        return self.data_weight * float(energy(self.data_error, 2))


class SubspaceCurrents(Currents):
    """J = J_det + J_amb: the data fix the strongly radiating part, and only the rest moves."""

    def __init__(self, ops: Operators, data: Tensor, cut: float) -> None:
        self.basis, self.left, self.inverse, self.right = _subspace(ops, cut)
        super().__init__(ops, data)
        self.weight = 1 / (float(energy(self.j, 3)) or 1.0)

    def start(self) -> Tensor:
        coefficients = self.inverse[..., None] * (self.left.mH @ self.data[..., None])
        return self._image(self.right @ coefficients)

    def state_weight(self, chi: Tensor) -> float:
        """eta = 1 / ||J_det||^2."""
        return self.weight

    def allowed(self, gradient: Tensor) -> Tensor:
        coordinates = (gradient.flatten(1) @ self.basis.mH)[..., None]
        return gradient.sub_(self._image(self.right @ (self.right.mH @ coordinates)))

    def _image(self, coordinates: Tensor) -> Tensor:
        return (coordinates[..., 0] @ self.basis).view_as(self.ops.e_inc)


@derived
def _subspace(ops: Operators, cut: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The SVD of each source's measured rows of G_mea, less singular values under `cut`.

    Returns orthonormal radiating currents (K, N * N), and for each source the left vectors,
    the inverse singular values, and the right vectors in terms of those currents.
    """
    basis, modes = ops.receiver_modes
    strength = energy(modes, 2).sqrt()
    left, values, right = torch.linalg.svd(ops.mask[..., None] * basis * strength, False)
    kept = values > cut * values[:, :1]
    currents = modes.flatten(1).conj_physical() / strength[:, None]
    return currents, left, divide(kept, values), right.mH * kept[:, None]


@dataclass
class CSI:
    """Contrast source inversion, of van den Berg and Kleinman, within physical bounds.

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

    def __call__(self, geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problems = by_frequency(geometry, e_sca_mea)
        scenes = [
            self.solve([self.currents(ops, data[scene]) for ops, data in problems], geometry)
            for scene in range(len(e_sca_mea))
        ]
        chi, converged, history = zip(*scenes, strict=True)
        return Solution(torch.stack(chi), torch.tensor(converged), list(history))

    def solve(self, all_currents: list[Currents], geometry: Geometry) -> tuple[Tensor, bool, list]:
        chi = torch.ones_like(all_currents[0].j[0])
        chi = checked = physical(divide(*_contrast_terms(all_currents, chi)), geometry.background)
        history = []
        for iteration in range(1, self.iterations + 1):
            state_term = sum(currents.update(chi) for currents in all_currents)
            data_term = sum(currents.data_term for currents in all_currents)
            history.append((data_term / len(all_currents)) ** 0.5)
            overlap, power = _contrast_terms(all_currents, chi)
            if self.multiplicative and state_term:
                floor = state_term / len(all_currents)
                chi = _smoothed(chi, overlap, power, data_term + state_term, floor)
            else:
                chi = divide(overlap, power)
            chi = physical(chi, geometry.background)
            if iteration % CHECK_EVERY == 0:
                if (chi - checked).norm() <= self.tolerance * chi.norm():
                    return chi, True, history
                checked = chi
        return chi, False, history


@dataclass
class SOM(CSI):
    """Chen's subspace-based optimisation method, within physical bounds.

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
    b = cost / chi.numel() / (abs2(differences(chi[None])).sum(0) + floor)
    diagonal = power + 2 * b + b.roll(1, -1) + b.roll(1, -2)
    new = chi[None]
    for _ in range(JACOBI_SWEEPS):
        new = new + (overlap - power * new - differences_adjoint(b * differences(new))) / diagonal
    return new[0]
