"""One scene's damped Gauss-Newton iteration.

K. Levenberg, Quarterly of Applied Mathematics 2, 164 (1944), with each unknown's damping scaled by
its sensitivity, after D. Marquardt, J. SIAM 11, 431 (1963).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from isp import progress
from isp.physics.arrays import abs2, energy, rms
from isp.physics.equation import ConvergenceError
from isp.physics.jacobian import Jacobian
from isp.physics.material import Dispersion, Material
from isp.physics.state import State
from isp.solvers.base import Findings, Problem, Solution
from isp.solvers.dispersion import Eliminated, penalty
from isp.solvers.measures import dilated
from isp.solvers.optimisers import fista, largest_eigenvalue
from isp.solvers.prior import TotalVariation
from isp.solvers.weighting import inverse_deviations, whitened

STEP_LENGTHS = (1.0, 0.4, 0.15)  # of the backtracking line search
# The prior's weights. Twice either smooths a small inclusion away; half lets noise in.
EDGES, CELLS = 1 / 90, 0.3
STALLED = 3  # times the tolerance: a step that lowers the misfit by a larger share is not the last
NEGLIGIBLE = 0.005  # share of the peak. Weaker cells are emptied, which keeps the solves sparse
GROWTH = 2  # cells by which an object may grow in a step
PULLED = 2.0  # standard deviations of the misfit's slope, from which an empty cell may fill
# In q iterations, FISTA hardly feels a share UNRESOLVED / q^2 of A^H A, so that is left out.
UNRESOLVED, MOST_DROPPED = 10.0, 0.01


class Tikhonov(NamedTuple):
    """The penalty sum weight |chi - centre|^2; both are (N, N)."""

    centre: Tensor
    weight: Tensor


@dataclass(frozen=True)
class Settings:
    """The first four are those of `GaussNewton`."""

    inner: int
    smoothing: float = 1.0
    lossy: bool = True
    tolerance: float = 0.01
    reweighting: float = torch.inf  # the prior's scale, as a share of the largest contrast
    whitening: bool = False  # of the residual
    region: Tensor | None = None  # (N, N), the only cells that may change
    tikhonov: Tikhonov | None = None


class Fit(NamedTuple):
    """Where an iteration ended. It holds no factors, so many can be kept."""

    chi: Tensor  # (N, N)
    converged: bool
    history: list[float]
    misfit: Tensor  # (F,)
    data: Tensor  # what chi predicts
    material: Material | None = None
    findings: Findings | None = None
    left_out: Tensor | None = None


def stacked(fits: Sequence[Fit]) -> Solution:
    columns = map(list, zip(*fits, strict=True))
    chi, converged, history, misfit, _, materials, findings, left_out = columns
    flags, misfits = torch.tensor(converged), torch.stack(misfit)
    return Solution(torch.stack(chi), flags, history, misfits, findings, left_out, materials)


class LevenbergMarquardt:
    """Starts at `chi` (N, N), after the misfits in `history`.

    Each step linearises the measurements, solves that problem by FISTA, and backtracks on the
    true cost. If the scene's material is a `Dispersion`, its law is fitted too.
    """

    def __init__(
        self,
        settings: Settings,
        scene: Problem,
        chi: Tensor,
        history: Sequence[float] = (),
        damping: float = 0.1,
    ) -> None:
        self.settings, self.scene, self.history = settings, scene, list(history)
        self.tikhonov = settings.tikhonov or Tikhonov(chi, torch.zeros_like(chi.real))
        self._move_to(scene, self._solved(scene, self._complex(self._real(chi))))
        self.converged = False
        self.damping = damping
        self.dual = chi.real.new_zeros(2, *self._real(chi).shape)

    @property
    def unexplained(self) -> float:
        return self.scene.unexplained(self.misfits)

    @property
    def fit(self) -> Fit:
        material = self.scene.physics.material
        return Fit(self.chi, self.converged, self.history, self.misfits, self.state.data, material)

    def run(self, steps: int) -> Self:
        for _ in range(steps):
            if not self.converged:
                self.step()
                self.history.append(self.misfit)
                progress.step(f"misfit {self.misfit:.1%}, {self._frequencies}")
        return self

    @torch.inference_mode()  # which makes each of its many small operations cheaper
    def step(self) -> None:
        settings, physics = self.settings, self.scene.physics
        weights, whiten = inverse_deviations(self.scene, self.misfits), None
        jacobian = physics.linearise(self.state).weighted(weights)
        free = physics.free
        for region in (free, settings.region):
            jacobian = jacobian if region is None else jacobian.within(region)
        if settings.whitening:
            jacobian, whiten = whitened(jacobian)

        def residual(state: State) -> Tensor:
            weighted = physics.ops.scaled(state.data - self.scene.data, weights)
            return whiten(weighted) if whiten else weighted

        sensitivity = jacobian.curvature()
        plain = jacobian.sensitivity() if any(jacobian.slopes) else sensitivity
        typical = plain.sum() / (plain.numel() if jacobian.cells is None else len(jacobian.cells))
        slope, prior = jacobian.adjoint(residual(self.state)), self._prior(float(typical.sqrt()))
        active = settings.region
        if active is None:  # the prior holds the other cells at zero, so they need no work
            active = dilated(self.chi != 0, GROWTH) + dilated(abs2(slope) > PULLED**2 * typical) > 0
            jacobian = jacobian.within(active)
        active = active if free is None else active & free
        if not active.any():
            self.converged = True
            return
        law = None
        if isinstance(physics.material, Dispersion) and len(physics.ops) > 1:
            law = Eliminated(physics.material, self.chi, jacobian, residual(self.state))

        def cost(scene: Problem, state: State) -> float:
            data = energy(residual(state), 2).sum()
            departure = (self.tikhonov.weight * abs2(state.x - self.tikhonov.centre)).sum()
            return float(data + departure + prior(self._real(state.x))) + penalty(
                scene.physics.material
            )

        diagonal = sensitivity + 0.1 * typical
        target = self._linear_solution(jacobian, active, diagonal, slope, prior, law)
        before = cost(self.scene, self.state)
        for length in STEP_LENGTHS:
            scene = self.scene.made_of(law.after(target - self.chi, length) if law else None)
            try:
                state = self._solved(scene, torch.lerp(self.chi, target, length))
            except ConvergenceError:
                continue
            if cost(scene, state) < before:
                change = (target - self.chi).norm()
                self.damping *= 0.3 if length == 1 else 4
                previous = self.misfit
                self._move_to(scene, state)
                stalled = self.misfit > (1 - STALLED * settings.tolerance) * previous
                self.converged = stalled and bool(change <= settings.tolerance * state.x.norm())
                return
        self.converged = self.damping > 1  # not even a short step down the gradient helps
        self.damping = max(30 * self.damping, 0.3)

    @property
    def _frequencies(self) -> str:
        each = self.scene.physics.geometry.frequencies
        return f"{len(each)} frequencies" if len(each) > 1 else f"{each[0] / 1e9:.3g} GHz"

    def _solved(self, scene: Problem, chi: Tensor) -> State:
        size = abs2(chi)
        sparse = chi * (size >= NEGLIGIBLE**2 * size.max())
        return scene.physics.solve(scene.physics.project(sparse), scene.tolerance)

    def _move_to(self, scene: Problem, state: State) -> None:
        self.scene, self.state, self.chi = scene, state, state.x
        self.misfits = self.scene.physics.misfit(state.data, self.scene.data)
        self.misfit = float(rms(self.misfits))

    def _prior(self, slope: float) -> TotalVariation:
        """Weighed against the `slope` that errors of the expected size give a cell's cost."""
        # TE's two components leave more error at an edge, and gain from twice the weight.
        weight = self.settings.smoothing * slope * self.scene.physics.ops.each[0].components
        edges = EDGES * weight * len(self.chi)  # so that an outline costs the same on any grid
        around = self._real(self.chi)
        return TotalVariation(around, edges, CELLS * weight, self.settings.reweighting)

    def _linear_solution(
        self,
        jacobian: Jacobian,
        active: Tensor,
        diagonal: Tensor,
        slope: Tensor,
        prior: TotalVariation,
        law: Eliminated | None,
    ) -> Tensor:
        """Minimise ||A d + r||^2 + damping diagonal |d|^2 + Tikhonov + prior over chi + d.

        `slope` is A^H r. Each cell's step is scaled by `diagonal`, about that of A^H A. Of a dense
        sweep, a few frequencies give A^H A: the subsampled Newton method of Byrd, Chin, Neveitt and
        Nocedal, SIAM J. Optimization 21, 977 (2011).
        """
        if law is None:  # whose elimination needs the exact A^H A
            unresolved = min(UNRESOLVED / self.settings.inner**2, MOST_DROPPED)
            jacobian = jacobian.sampled(self.scene.sample).truncated(unresolved)
        root = diagonal.rsqrt()
        largest = largest_eigenvalue(lambda v: root * jacobian.normal(root * v), slope * root + 1)
        slope = slope + self.tikhonov.weight * (self.chi - self.tikhonov.centre)
        stiffness = self.damping * diagonal + self.tikhonov.weight
        step = active / (largest * diagonal + stiffness)
        start, stiffness = self._real(self.chi), stiffness.to(slope.dtype)
        step = step[..., None].expand_as(start).contiguous()

        def half_gradient(x: Tensor) -> Tensor:
            change = self._complex(x) - self.chi
            gradient = jacobian.normal(change).addcmul_(change, stiffness).add_(slope)
            return self._real(gradient.add_(law.half_gradient(change)) if law else gradient)

        def project(x: Tensor) -> Tensor:
            return x.copy_(self._real(physics.project(self._complex(x))))

        physics = self.scene.physics
        simple = physics.knowledge.only_nonnegative and physics.free is None
        proximal = prior.proximal(step / 2, self.dual, torch.relu_ if simple else project)
        return self._complex(fista(half_gradient, proximal, start, step, self.settings.inner))

    def _real(self, chi: Tensor) -> Tensor:
        """(N, N, C), as the prior takes it."""
        return torch.view_as_real(chi) if self.settings.lossy else chi.real[..., None].contiguous()

    def _complex(self, x: Tensor) -> Tensor:
        lossy = self.settings.lossy
        return torch.view_as_complex(x) if lossy else x[..., 0].to(self.scene.data.dtype)
