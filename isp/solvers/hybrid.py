"""The network's output, refined against the measurements."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from isp import checks
from isp.physics.arrays import abs2, divide, rms
from isp.physics.green import DATA
from isp.physics.noise import noisy
from isp.physics.physics import Physics
from isp.solvers import trust
from isp.solvers.base import SOLVE_TOLERANCE, Findings, Problem, Solution
from isp.solvers.gauss_newton import GaussNewton
from isp.solvers.learned import ALL_VIEWS, Learned
from isp.solvers.levenberg_marquardt import Fit, LevenbergMarquardt, Settings, Tikhonov, stacked
from isp.solvers.measures import dilated

SEARCH = Settings(25, smoothing=0.7, lossy=False, tolerance=0.02, reweighting=0.5, whitening=True)
POLISH = replace(SEARCH, smoothing=1.4, reweighting=0.3, whitening=False)
OPEN = replace(POLISH, lossy=True, reweighting=torch.inf)
TRIAL_STEPS, SEARCH_STEPS, POLISH_STEPS = 4, 8, 5
SEARCH_WEIGHT, POLISH_WEIGHT = 0.005, 0.02  # Tikhonov's, times the network's certainty
PROBES, PROBE_GAIN = 12, 0.35
FAINT = 0.08  # share of the largest contrast, below which the network's output is background
FAINT_PART = 0.03  # share of all contrast, from which what was left out may be an object
LOSSY = 0.03  # share of the output's norm in Im chi, from which the target counts as lossy
WEAK = 1.0  # contrast below which Gauss-Newton needs no network
GRID_ERROR = 0.1  # what the paper's coarse grid can leave of a strong object's field
WORTH_SEARCHING, WORTH_POLISHING = 0.45, 0.3  # misfits beyond the noise


@dataclass(frozen=True)
class Hybrid(Learned):
    """Gauss-Newton from the network's output, kept as far as the data support it.

    A refinement that explains the data down to their noise is the answer. Otherwise the scene
    starts again elsewhere, and if no attempt succeeds it gets their mean and is not trusted.

    Args:
        attempts: most starts a scene.
    """

    views: int | None = ALL_VIEWS
    attempts: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("attempts", self.attempts)

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problem = Problem.of(physics, e_sca_mea, snr)
        self.require(problem.physics.geometry)
        trust.require_plausible(problem)
        return stacked(list(map(self.solve, problem.scenes())))

    def solve(self, scene: Problem) -> Fit:
        views = self.predictions(scene.physics, scene.data[None])[0]
        # Under one cell a wavelength, a view can only be the network's failure on unfamiliar data.
        resolved = scene.physics.geometry.cells_per_wavelength**2
        views = torch.where(views.abs().amax((1, 2), keepdim=True) < resolved, views, 0)
        mean = scene.physics.project(views.mean(0))
        if not mean.any():
            return GaussNewton().solve(scene)
        region = dilated(mean.abs() > FAINT * mean.abs().max()) > 0
        attempts = self._attempts(scene, views, mean * region, region)
        best = min(attempts, key=lambda attempt: attempt.misfit)
        faint = mean * (~region & (mean.abs() > FAINT / 4 * mean.abs().max()))
        wide = faint.abs().sum() > FAINT_PART * mean.abs().sum()
        if wide and not _supported(best):
            # A wide faint part scatters too much to be left for the last polish.
            opened = LevenbergMarquardt(OPEN, scene, best.chi + faint, best.history)
            best = opened if _supported(opened.run(SEARCH_STEPS)) else best
        fit = best.fit
        if _supported(best):  # the network's own view counts as a second start
            fit = fit._replace(converged=True, findings=Findings(1, None))
        if mean.abs().max() < WEAK and not scene.explains(best.misfits):
            return min(fit, GaussNewton().solve(scene), key=lambda one: float(rms(one.misfit)))
        if _supported(best):
            return fit
        average = torch.stack([attempt.chi for attempt in attempts]).mean(0)
        return LevenbergMarquardt(OPEN, scene, average, best.history).fit

    def _attempts(
        self, scene: Problem, views: Tensor, mean: Tensor, region: Tensor
    ) -> list[LevenbergMarquardt]:
        # The network is least certain where its views differ, and in proportion to the contrast.
        variance = abs2(views - views.mean(0)).mean(0) + (0.15 * dilated(mean.abs())) ** 2
        certainty = divide(region, variance + 1e-4 * abs2(mean).max())
        lossy = bool(mean.imag.norm() > LOSSY * mean.norm())
        search, polish = (
            replace(stage, lossy=lossy, region=region, tikhonov=Tikhonov(mean, weight * certainty))
            for stage, weight in ((SEARCH, SEARCH_WEIGHT), (POLISH, POLISH_WEIGHT))
        )
        # Last, any cell may change in any way, for a faint part or a loss that the network missed.
        stages = [polish, replace(polish, region=None, lossy=True)]

        attempts = []
        for start in islice(self._starts(scene, views, mean, region), self.attempts):
            descent = LevenbergMarquardt(search, scene, start).run(TRIAL_STEPS)
            if descent.unexplained < WORTH_SEARCHING:
                descent.run(SEARCH_STEPS)
            for stage in stages:
                if descent.unexplained > WORTH_POLISHING:
                    break
                descent = LevenbergMarquardt(stage, scene, descent.chi, descent.history)
                if scene.explains(descent.run(POLISH_STEPS).misfits):
                    break
            attempts.append(descent)
            if _supported(descent):
                break
        return attempts

    def _starts(
        self, scene: Problem, views: Tensor, mean: Tensor, region: Tensor
    ) -> Iterator[Tensor]:
        """The sharpened mean; then, from one view after another, the best of a few probes.

        A probe simulates a guess and shows that to the network. The network errs alike on alike
        scenes, so the gap to its output on the real data says how to correct the guess.
        """
        yield _sharpened(mean)
        physics = scene.physics
        snr = -20 * rms(scene.noise.nan_to_num()).clamp(min=0.03).log10()
        for attempt in count(1):
            guess, probed = views[attempt % len(views)], []
            for probe in range(attempt * PROBES, (attempt + 1) * PROBES):
                guess = physics.project(guess) * region
                state, view = physics.solve(_sharpened(guess), SOLVE_TOLERANCE), probe % len(views)
                probed.append((float(rms(physics.misfit(state.data, scene.data))), state.x))
                data = noisy(state.data[None], DATA, snr, [probe], physics.ops.mask)
                gap = views[view] - self.predictions(physics, data, [view])[0, 0]
                guess += PROBE_GAIN * torch.where(gap.abs() < 2 * views.abs().max(), gap, 0)
            yield min(probed, key=lambda pair: pair[0])[1]


def _supported(descent: LevenbergMarquardt) -> bool:
    return descent.scene.explains(descent.misfits, GRID_ERROR)


def _sharpened(chi: Tensor) -> Tensor:
    """Steepen the edges of a blurred map: push each cell towards 0 or the plateau around it."""
    level = divide(chi.abs(), chi.abs().max())
    plateau = divide(*avg_pool2d(torch.stack([level**5, level**4]), 9, 1, 4)).clamp(min=FAINT)
    return chi * divide(plateau * (2.5 * (level / plateau - 0.5) + 0.5).clamp(0, 1), level)
