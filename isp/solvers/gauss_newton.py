"""Gauss-Newton inversion with total variation and physical bounds.

It is the distorted Born iterative method of W. C. Chew and Y. M. Wang, IEEE Trans. Medical Imaging
9, 218 (1990), with the frequency hopping of W. C. Chew and J. H. Lin, IEEE Microwave and Guided
Wave Letters 5, 439 (1995).
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from isp import checks
from isp.physics.equation import ConvergenceError
from isp.physics.physics import Physics
from isp.solvers import trust
from isp.solvers.base import Problem, Solution
from isp.solvers.contrast_source import CSI
from isp.solvers.levenberg_marquardt import Fit, LevenbergMarquardt, Settings, stacked

HOPS, STEPS_A_HOP = 4, 3
STUCK = 0.25  # a misfit beyond the noise that suggests a wrong minimum


@dataclass(frozen=True)
class GaussNewton:
    """Minimises sum_f ||E_sca_mea(chi) - data||^2 / variance_f + TV(chi), within bounds.

    The variances come from the data, and the prior's weight from them, so no setting depends
    on units or on the sources' amplitude. If the lowest frequency ends far from its data, it
    starts again from CSI's answer, which has fewer wrong minima.

    Args:
        iterations: most steps with all frequencies.
        inner: FISTA iterations a step.
        smoothing: the prior's weight.
        lossy: whether Im chi may differ from 0.
        hopping: bring in frequencies from the lowest up; otherwise use all from the start.
        tolerance: stop when a step would change chi by less than this share.
    """

    iterations: int = 30
    inner: int = 60
    smoothing: float = 1.0
    lossy: bool = True
    hopping: bool = True
    tolerance: float = 0.01

    def __post_init__(self) -> None:
        checks.integer("iterations", self.iterations)
        checks.integer("inner", self.inner)
        checks.positive("smoothing", self.smoothing)
        checks.flag("lossy", self.lossy)
        checks.flag("hopping", self.hopping)
        checks.positive("tolerance", self.tolerance)

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problem = Problem.of(physics, e_sca_mea, snr)
        trust.require_plausible(problem)
        fits = [self.solve(scene).fit for scene in problem.scenes()]
        conjugate = list(map(self._conjugate_misfit, problem.scenes(), fits))
        return replace(stacked(fits), conjugate_misfit=torch.tensor(conjugate))

    def solve(self, scene: Problem) -> LevenbergMarquardt:
        frequencies = len(scene.physics.ops)
        hops = {1, *(-(-frequencies * hop // HOPS) for hop in range(1, HOPS + 1))}
        first, *later = sorted(hops) if self.hopping else [frequencies]
        descent = self._from_nothing(scene.lowest(first))
        for count in later:
            descent = self._start(scene.lowest(count), descent.chi, descent.history)
            descent.run(self.iterations if count == frequencies else STEPS_A_HOP)
        return descent

    def _start(
        self, scene: Problem, chi: Tensor | None = None, history: list[float] | None = None
    ) -> LevenbergMarquardt:
        if chi is None:
            chi = scene.data.new_zeros((scene.physics.geometry.pixels,) * 2)
        settings = Settings(self.inner, self.smoothing, self.lossy, self.tolerance)
        return LevenbergMarquardt(settings, scene, chi, history or [])

    def _from_nothing(self, scene: Problem) -> LevenbergMarquardt:
        descent = self._start(scene).run(self.iterations)
        if descent.unexplained < STUCK:
            return descent
        start = CSI()(scene.physics, scene.data[None], None).chi[0]
        try:
            second = self._start(scene, start, descent.history).run(self.iterations)
        except ConvergenceError:
            return descent
        return min(descent, second, key=lambda attempt: attempt.misfit)

    def _conjugate_misfit(self, scene: Problem, fit: Fit) -> float:
        """A brief fit of the lowest frequency under exp(+iwt), if its own fit is poor."""
        lowest = int(np.argmin(scene.physics.geometry.frequencies))
        if not trust.convention_in_doubt(fit.misfit[lowest], scene.noise[lowest]):
            return torch.nan
        scene = scene.lowest(1)
        reversed_time = replace(scene, data=scene.data.conj_physical())
        return self._start(reversed_time).run(2 * STEPS_A_HOP).misfit
