"""The network's output, refined against the measurements."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from isp import checks
from isp.physics.arrays import abs2, divide
from isp.physics.geometry import Geometry
from isp.physics.noise import noisy
from isp.solvers.base import Solution, physical
from isp.solvers.descent import Channel, Descent, Settings, channels, collect
from isp.solvers.gauss_newton import GaussNewton
from isp.solvers.jacobian import Scattering
from isp.solvers.learned import Learned

SEARCH = Settings(inner=25, smoothing=0.5, lossy=False, tolerance=0.02, knee=0.5, balanced=True)
POLISH = SEARCH._replace(smoothing=1.0, knee=0.3, balanced=False)
OPEN = POLISH._replace(lossy=True, knee=torch.inf)
TRIAL_STEPS, SEARCH_STEPS, POLISH_STEPS = 4, 8, 5
SEARCH_PULL, POLISH_PULL = 0.005, 0.02  # towards the network's output, times its certainty
PROBES, PROBE_GAIN = 12, 0.35
FAINT = 0.08  # share of the largest contrast, below which the network's output is background
FAINT_PART = 0.03  # share of all contrast, from which what was left out may be an object
LOSSY = 0.03  # share of the output's norm in Im chi, from which the target counts as lossy
WEAK = 1.0  # contrast below which Gauss-Newton needs no network
WORTH_SEARCHING, WORTH_POLISHING = 0.45, 0.3  # misfits beyond the noise
UNEXPLAINED = "no refinement brought the misfit down to the noise: it rests on the network's guess"


@dataclass
class Hybrid(Learned):
    """Gauss-Newton from the network's output, kept as far as the data support it.

    A refinement that explains the data down to their noise is the answer. Otherwise the scene
    starts again elsewhere, and if no attempt succeeds it gets their mean and is not trusted.

    Args:
        attempts: most starts a scene.
    """

    views: int | None = 8
    attempts: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("attempts", self.attempts)

    def __call__(self, geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> Solution:
        self.require(geometry)
        scenes = zip(
            channels(geometry, e_sca_mea, snr), self.predictions(geometry, e_sca_mea), strict=True
        )
        descents = (self.solve(channel, views) for (channel,), views in scenes)
        return collect((d, [] if _explains(d, margin=2) else [UNEXPLAINED]) for d in descents)

    def solve(self, channel: Channel, views: Tensor) -> Descent:
        """One scene, from the network's output for each symmetric view, (views, N, N)."""
        mean = physical(views.mean(0), channel.ops.geometry.background)
        if not mean.any():
            return GaussNewton().solve([channel])
        region = _dilated(mean.abs() > FAINT * mean.abs().max()) > 0
        attempts = self._attempts(channel, views, mean * region, region)
        best = min(attempts, key=lambda attempt: attempt.misfit)
        faint = mean * (~region & (mean.abs() > FAINT / 4 * mean.abs().max()))
        if not _explains(best, margin=2) and faint.abs().sum() > FAINT_PART * mean.abs().sum():
            # A wide faint part scatters too much to be left for the last polish.
            start = best.chi + faint
            opened = Descent(OPEN, [channel], start, best.history).run(SEARCH_STEPS)
            best = opened if _explains(opened, margin=2) else best
        if not _explains(best) and mean.abs().max() < WEAK:
            best = min(best, GaussNewton().solve([channel]), key=lambda attempt: attempt.misfit)
        if _explains(best, margin=2):
            best.converged = True  # by the discrepancy principle
            return best
        average = torch.stack([attempt.chi for attempt in attempts]).mean(0)
        return Descent(best.settings._replace(lossy=True), [channel], average, best.history)

    def _attempts(
        self, channel: Channel, views: Tensor, mean: Tensor, region: Tensor
    ) -> list[Descent]:
        # The network is least certain where its views differ, and in proportion to the contrast.
        variance = abs2(views - views.mean(0)).mean(0) + (0.15 * _dilated(mean.abs())) ** 2
        certainty = divide(region, variance + 1e-4 * abs2(mean).max())
        lossy = bool(mean.imag.norm() > LOSSY * mean.norm())
        search = SEARCH._replace(lossy=lossy, region=region, anchor=(mean, SEARCH_PULL * certainty))
        polish = POLISH._replace(lossy=lossy, region=region, anchor=(mean, POLISH_PULL * certainty))
        # Last, any cell may change in any way, for a faint part or a loss that the network missed.
        stages = [polish, polish._replace(region=None, lossy=True)]

        attempts = []
        for start in islice(self._starts(channel, views, mean, region), self.attempts):
            descent = Descent(search, [channel], start).run(TRIAL_STEPS)
            if descent.unexplained < WORTH_SEARCHING:
                descent.run(SEARCH_STEPS)
            for stage in stages:
                if descent.unexplained > WORTH_POLISHING:
                    break
                descent = Descent(stage, [channel], descent.chi, descent.history).run(POLISH_STEPS)
                if _explains(descent):
                    break
            attempts.append(descent)
            if _explains(descent, margin=2):
                break
        return attempts

    def _starts(
        self, channel: Channel, views: Tensor, mean: Tensor, region: Tensor
    ) -> Iterator[Tensor]:
        """The sharpened mean; then, from one view after another, the best of a few probes.

        A probe simulates a guess and shows that to the network. The network errs alike on alike
        scenes, so the gap to its output on the real data says how to correct the guess.
        """
        yield _sharpened(mean)
        ops, geometry = channel.ops, channel.ops.geometry
        snr = -20 * torch.tensor([max(channel.noise, 0.03)]).log10()
        for attempt in count(1):
            guess, probed = views[attempt % len(views)], []
            for probe in range(attempt * PROBES, (attempt + 1) * PROBES):
                guess = physical(guess, geometry.background) * region
                chi, view = _sharpened(guess), probe % len(views)
                state = Scattering(ops, chi)
                probed.append((channel.misfit(state), chi))
                data = noisy(state.e_sca_mea[None], snr.to(ops.device), [probe], ops.mask)
                guess += PROBE_GAIN * (views[view] - self.predictions(geometry, data, [view])[0, 0])
            yield min(probed, key=lambda pair: pair[0])[1]


def _explains(descent: Descent, margin: float = 1) -> bool:
    """Whether the misfit is the noise's, allowing for the error of the noise's estimate."""
    return descent.unexplained <= margin * 0.04 + 0.25 * descent.scene[0].noise


def _dilated(image: Tensor) -> Tensor:
    return max_pool2d(image[None].float(), 3, 1, 1)[0]


def _sharpened(chi: Tensor) -> Tensor:
    """Steepen the edges of a blurred map: push each cell towards 0 or the plateau around it."""
    level = divide(chi.abs(), chi.abs().max())
    plateau = divide(*avg_pool2d(torch.stack([level**5, level**4]), 9, 1, 4)).clamp(min=FAINT)
    return chi * divide(plateau * (2.5 * (level / plateau - 0.5) + 0.5).clamp(0, 1), level)
