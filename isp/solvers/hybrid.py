"""A first guess, corrected by a network, and refined against the measurements."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from math import hypot
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from isp import checks
from isp.models import Corrector, Network
from isp.physics.arrays import abs2, divide, rms
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.solvers import trust
from isp.solvers.base import Findings, Problem, Solution
from isp.solvers.correction import corrections, require_suited, shipped_corrector, unsuited
from isp.solvers.dispersion import as_dispersive
from isp.solvers.gauss_newton import GaussNewton
from isp.solvers.hopping import by_few_frequencies
from isp.solvers.learned import ALL_VIEWS, Learned, mismatch
from isp.solvers.levenberg_marquardt import Fit, LevenbergMarquardt, Settings, Tikhonov, stacked
from isp.solvers.measures import dilated, distance, overdetermined
from isp.solvers.parallel import for_each
from isp.solvers.search import SAME

SEARCH = Settings(25, smoothing=0.7, lossy=False, tolerance=0.02, reweighting=0.5, whitening=True)
POLISH = replace(SEARCH, smoothing=1.4, reweighting=0.3, whitening=False)
TRIAL_STEPS, SEARCH_STEPS, POLISH_STEPS = 4, 8, 5
SEARCH_WEIGHT, POLISH_WEIGHT = 0.005, 0.02  # Tikhonov's, times the guess's certainty
# Of the corrector: from nothing; at most, from a network's guess; and in each later attempt.
OWN_ROUNDS, FEW_ROUNDS, ROUNDS = 10, 4, 7
AVERAGED = 2  # of the last rounds, each of which saw another view
# A guess that stays wrong is mostly too thin, or has a turn of phase too many or too few. So each
# attempt goes on from the one before, widened by so many cells, with its contrast times the scale.
KICKS = ((0, 1.0), (1, 0.75), (0, 1.25), (1, 1.0), (0, 0.55))
FAINT = 0.08  # share of the largest contrast, below which a guess is background
WIDE = 3  # cells that a wide part reaches to each side
LOSSY = 0.03  # share of a guess's norm in Im chi, from which the target counts as lossy
WEAK = 0.3  # contrast below which a guess is mostly the network's own error, and is not needed
GRID_ERROR = 0.1  # what the paper's coarse grid can leave of a strong object's field
USUAL_NOISE = 0.1  # 20 dB, which is allowed for on a rig too sparse to show its noise
WORTH_TRYING, WORTH_SEARCHING, WORTH_POLISHING = 0.6, 0.45, 0.3  # misfits beyond the noise
NEAR_ENOUGH = 0.25  # the same, at which a network's guess needs no more rounds


@dataclass(frozen=True)
class Hybrid(Learned):
    """A first guess, rounds of the corrector, and Gauss-Newton, until that explains the data.

    The first guess is the network's, if it was trained for this geometry, and else the corrector's
    own. A scene that no attempt explains gets the mean of the guesses, and is not trusted.

    Args:
        attempts: most runs of the corrector a scene, each of which goes on from the last.
    """

    views: int | None = ALL_VIEWS
    attempts: int = 10
    scene_by_scene: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("attempts", self.attempts)

    def require(self, geometry: Geometry) -> None:
        if self.checkpoint is not None:
            super().require(geometry)
        else:
            require_suited("the shipped corrector", shipped_corrector(), geometry)

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problem = Problem.of(physics, e_sca_mea, snr)
        self.require(problem.physics.geometry)
        trust.require_plausible(problem)
        # A user's network needs all the frequencies that it knows.
        solve = self.solve if self.checkpoint else partial(by_few_frequencies, self.solve)
        return stacked(for_each(solve, problem.scenes()))

    def solve(self, scene: Problem) -> Fit:
        scene = as_dispersive(scene)
        fits: list[Fit] = []
        seen: list[Tensor] = []
        # The guess counts as a second start, unless the data are so few that many images fit.
        sure = self.checkpoint is not None or overdetermined(scene.physics.geometry)
        noise_unknown = bool(scene.noise.isnan().any())
        allowed = hypot(GRID_ERROR, USUAL_NOISE * noise_unknown)
        for guesses, left in islice(self._guesses(scene), self.attempts):
            own = self.checkpoint is not None and not seen  # which may know weak scenes well
            if (guesses.abs().max() < WEAK and not own) or not scene.data.any():
                return GaussNewton().solve(scene)
            seen.append(guesses)
            if fits and left > WORTH_TRYING:
                continue
            fits.append(_refined(scene, guesses).fit)
            best = min(fits, key=_misfit)
            near = scene.explains(best.misfit, allowed)
            # If it comes back after a kick, what it leaves may well be the grid's error.
            returns = sum(distance(fit.chi, best.chi) < SAME / 2 for fit in fits[1:]) > 1
            if scene.explains(best.misfit) or (near and returns):
                # But a wrong core in a thick object leaves as much, so that confirms nothing.
                findings = Findings(int(scene.explains(best.misfit) or noise_unknown), None)
                return best._replace(converged=True, findings=findings if sure else None)
        if near:
            return best
        mean = torch.cat(seen).mean(0)
        return LevenbergMarquardt(replace(POLISH, lossy=True), scene, mean, best.history).fit

    def _guesses(self, scene: Problem) -> Iterator[tuple[Tensor, float]]:
        """For each attempt, a few alike maps (K, N, N), which differ where they are uncertain.

        With them comes the last one's misfit beyond the noise, or 0 if that is not known.
        """
        geometry, start = scene.physics.geometry, None
        corrector = self._corrector(geometry)
        suited = self.checkpoint is not None or not mismatch(self.network.geometry, geometry)
        if suited and corrector is not self.network:
            views = self.predictions(scene.physics, scene.data[None])[0]
            # Under one cell a wavelength, a view can only be a failure on unfamiliar data.
            sane = views.abs().amax((1, 2), keepdim=True) < geometry.cells_per_wavelength**2
            start = (views := torch.where(sane, views, 0)).mean(0)
            if self.checkpoint is not None:  # it knows this rig's scenes better than the corrector
                yield views, 0
        if corrector is None:
            return
        for attempt, (cells, scale) in enumerate(cycle(KICKS)):
            after_network = attempt == 0 and start is not None
            count = FEW_ROUNDS if after_network else ROUNDS if attempt else OWN_ROUNDS
            maps = []
            for chi, misfit in islice(corrections(corrector, scene, start, attempt), count):
                maps.append(chi)
                left = scene.lowest(1).unexplained(misfit)
                if after_network and len(maps) >= AVERAGED and left < NEAR_ENOUGH:
                    break
            yield torch.stack(maps[-AVERAGED:]), left
            start = scale * _widened(chi, cells)

    def _corrector(self, geometry: Geometry) -> Network | None:
        if isinstance(self.network.model, Corrector):
            return self.network
        return None if unsuited(shipped_corrector().geometry, geometry) else shipped_corrector()


def _refined(scene: Problem, guesses: Tensor) -> LevenbergMarquardt:
    """Gauss-Newton on the guesses' support, drawn to their mean, for as long as it has hope."""
    mean = scene.physics.project(guesses.mean(0))
    level = divide(mean.abs(), mean.abs().max())
    plateau = dilated(-dilated(-level, WIDE), WIDE)  # a wide part scatters much even if it is faint
    region = dilated((level >= FAINT) | (plateau >= FAINT / 3) | ~level.any()) > 0
    # A guess is least certain where its fellows differ, and in proportion to the contrast.
    variance = abs2(guesses - guesses.mean(0)).mean(0) + (0.15 * dilated(mean.abs())) ** 2
    certainty = divide(region, variance + 1e-4 * abs2(mean).max())
    lossy = bool(mean.imag.norm() > LOSSY * mean.norm())
    search, polish = (
        replace(stage, lossy=lossy, region=region, tikhonov=Tikhonov(mean, weight * certainty))
        for stage, weight in ((SEARCH, SEARCH_WEIGHT), (POLISH, POLISH_WEIGHT))
    )
    descent = LevenbergMarquardt(search, scene, _sharpened(mean * region)).run(TRIAL_STEPS)
    if descent.unexplained < WORTH_SEARCHING:
        descent.run(SEARCH_STEPS)
    # Last, any cell may change in any way, for a faint part or a loss that the guess missed.
    for stage in (polish, replace(polish, region=None, lossy=True)):
        if descent.unexplained > WORTH_POLISHING:
            break
        descent = LevenbergMarquardt(stage, scene, descent.chi, descent.history)
        if scene.explains(descent.run(POLISH_STEPS).misfits):
            break
    return descent


def _widened(chi: Tensor, cells: int) -> Tensor:
    """Each cell takes the value of the strongest within so many cells."""
    size = chi.abs()[None]
    return chi.take(max_pool2d(size, 2 * cells + 1, 1, cells, return_indices=True)[1][0])


def _misfit(fit: Fit) -> float:
    return float(rms(fit.misfit))


def _sharpened(chi: Tensor) -> Tensor:
    """Steepen the edges of a blurred map: push each cell towards 0 or the plateau around it."""
    level = divide(chi.abs(), chi.abs().max())
    plateau = divide(*avg_pool2d(torch.stack([level**5, level**4]), 9, 1, 4)).clamp(min=FAINT)
    return chi * divide(plateau * (2.5 * (level / plateau - 0.5) + 0.5).clamp(0, 1), level)
