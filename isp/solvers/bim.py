"""The Born iterative method, equations 5-9."""

from dataclasses import dataclass

import torch
from torch import Tensor

from isp import checks, progress
from isp.physics.arrays import divide, rms
from isp.physics.physics import Physics
from isp.solvers.base import SOLVE_TOLERANCE, Problem, Solution
from isp.solvers.linear import DataEquation
from isp.solvers.optimisers import fista


@dataclass(frozen=True)
class BIM:
    """The Born iterative method, which updates the image and the field inside it in turn.

    Y. M. Wang and W. C. Chew, International J. Imaging Systems and Technology 1, 100 (1989).

    It alternates chi = argmin 1/2 ||E_sca_mea - G chi||^2 + beta ||chi||_1 (6) with E_tot (5).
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

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problem, count = Problem.of(physics, e_sca_mea, snr), len(e_sca_mea)
        physics, noise = problem.physics, problem.noise.nan_to_num()
        share = (self.sparsity + self.noise_sparsity * rms(noise))[:, None, None]
        best = e_sca_mea.new_zeros(count, physics.geometry.pixels, physics.geometry.pixels)
        least, misfits = noise.new_full((count,), torch.inf), torch.ones_like(noise)
        converged = torch.zeros_like(least, dtype=torch.bool)
        history: list[list[float]] = [[] for _ in range(count)]
        active, e_tot = torch.arange(count, device=best.device), None
        for _ in range(self.iterations):
            data = e_sca_mea[active]
            chi = self.ista(DataEquation(physics, data, e_tot), best[active], share[active])
            state = physics.solve(chi, SOLVE_TOLERANCE, strict=False)  # NaN stops a scene
            each = physics.misfit(state.data, data)
            misfit, before = rms(each), least[active]

            better, going = misfit < before, misfit < (1 - self.tolerance) * before
            best[active[better]], least[active[better]] = chi[better], misfit[better]
            misfits[active[better]] = each[better]
            converged[active] = ~going & (misfit <= (1 + self.tolerance) * before)
            for scene, value in zip(active[better].tolist(), misfit[better].tolist(), strict=True):
                history[scene].append(value)
            progress.step(f"{len(active)} of {count} scenes left")
            if not going.any():
                break
            active, e_tot = active[going], physics.ops.e_tot(state.j[going])
        return Solution(best, converged, history, misfits)

    def ista(self, equation: DataEquation, chi: Tensor, share: Tensor) -> Tensor:
        """chi <- S_{beta/L}(chi - G^H (G chi - E_sca_mea) / L), equations 7-9."""
        step = divide(torch.ones_like(equation.lipschitz), equation.lipschitz)
        threshold = share * equation.projection.abs().amax((1, 2), keepdim=True) * step

        def gradient(chi: Tensor) -> Tensor:
            return equation.normal(chi).sub_(equation.projection)

        def shrink(chi: Tensor) -> Tensor:
            modulus = chi.abs()
            return chi * divide((modulus - threshold).clamp_(min=0), modulus)

        return fista(gradient, shrink, chi, step, self.inner, self.accelerate)
