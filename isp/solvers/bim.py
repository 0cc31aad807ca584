"""The Born iterative method, equations 5-9."""

from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import divide
from isp.physics.geometry import Geometry
from isp.physics.noise import noise_level
from isp.physics.operators import Operators
from isp.physics.state import ConvergenceError, StateEquation, batches
from isp.solvers.base import Solution, by_frequency, relative_misfit, rms
from isp.solvers.jacobian import TOLERANCE
from isp.solvers.linear import DataEquation


@dataclass
class BIM:
    """Alternates chi = argmin 1/2 ||E_sca_mea - G chi||^2 + beta ||chi||_1 (6) with E_tot (5).

    E_tot solves the state equation, as the single step in (5) is unstable at high contrast.
    A scene stops when its misfit no longer falls, and keeps its best iterate.

    Args:
        sparsity: beta without noise, as a share of the least beta that would give chi = 0.
        noise_sparsity: that share grows by this much times ||noise|| / ||data||.
        iterations: most field updates.
        inner: ISTA steps for each.
        accelerate: with Nesterov's momentum (FISTA).
        tolerance: the share by which the misfit must fall to go on.
    """

    sparsity: float = 0.02
    noise_sparsity: float = 0.2
    iterations: int = 15
    inner: int = 20
    accelerate: bool = True
    tolerance: float = 0.02

    def __post_init__(self) -> None:
        checks.number("sparsity", self.sparsity, 0, 1)
        checks.number("noise_sparsity", self.noise_sparsity, 0, 1)
        checks.integer("iterations", self.iterations)
        checks.integer("inner", self.inner)
        checks.flag("accelerate", self.accelerate)
        checks.number("tolerance", self.tolerance, 0, 1)

    def __call__(self, geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problems, count = by_frequency(geometry, e_sca_mea), len(e_sca_mea)
        fields = [ops.e_inc for ops, _ in problems]
        best = e_sca_mea.new_zeros(count, geometry.pixels, geometry.pixels)
        least = e_sca_mea.real.new_full((count,), torch.inf)
        misfits = least.new_ones(count, len(problems))
        noise = rms(torch.stack([noise_level(*p, snr).nan_to_num() for p in problems], dim=1))
        share = (self.sparsity + self.noise_sparsity * noise)[:, None]
        converged = torch.zeros_like(least, dtype=torch.bool)
        history: list[list[float]] = [[] for _ in range(count)]
        active = torch.arange(count, device=best.device)
        for _ in range(self.iterations):
            current = [(ops, data[active]) for ops, data in problems]
            chi = self.ista(DataEquation(current, fields), best[active].flatten(1), share[active])
            chi = chi.unflatten(1, best.shape[1:])
            currents = [(ops, _currents(ops, chi)) for ops, _ in current]
            predicted = torch.stack([ops.g_mea(j) for ops, j in currents], dim=1)
            each = relative_misfit(predicted, torch.stack([data for _, data in current], dim=1))
            misfit = rms(each)

            before = least[active]
            better, going = misfit < before, misfit < (1 - self.tolerance) * before
            best[active[better]], least[active[better]] = chi[better], misfit[better]
            misfits[active[better]] = each[better]
            converged[active] = ~going & (misfit <= (1 + self.tolerance) * before)
            for scene, value in zip(active[better].tolist(), misfit[better].tolist(), strict=True):
                history[scene].append(value)
            if not going.any():
                break
            active = active[going]
            fields = [ops.g_doi(j[going]).add_(ops.e_inc) for ops, j in currents]
        return Solution(best, converged, history, misfits)

    def ista(self, equation: DataEquation, chi: Tensor, share: Tensor) -> Tensor:
        """chi <- S_{beta/L}(chi - G^H (G chi - E_sca_mea) / L), equations 7-9."""
        step = divide(torch.ones_like(equation.lipschitz), equation.lipschitz)
        threshold = share * equation.projection.abs().amax(1, keepdim=True) * step
        ahead = chi
        for q in range(self.inner):
            descended = ahead - step * (equation.normal(ahead) - equation.projection)
            modulus = descended.abs()
            chi, previous = descended * divide((modulus - threshold).clamp_(min=0), modulus), chi
            ahead = chi + self.accelerate * q / (q + 3) * (chi - previous)
        return chi


def _currents(ops: Operators, chi: Tensor) -> Tensor:
    """J (B, S, N, N); NaN for a scene whose state equation cannot be solved, which stops it."""
    j = chi.new_full((len(chi), *ops.e_inc.shape), torch.nan)
    for batch in batches(ops, chi):
        with suppress(ConvergenceError):
            j[batch] = StateEquation(ops, chi[batch], tolerance=TOLERANCE).current(ops.e_inc)
    return j
