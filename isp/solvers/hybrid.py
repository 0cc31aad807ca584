"""The network's output, refined against the measurements."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from isp import checks
from isp.physics.arrays import abs2, divide
from isp.physics.geometry import Geometry
from isp.physics.noise import noisy
from isp.solvers.base import Solution, physical
from isp.solvers.descent import Channel, Descent, Settings, channels
from isp.solvers.jacobian import Scattering
from isp.solvers.learned import Learned

FAINT = 0.08  # share of the largest contrast, below which the network's output is background
SEARCH_STEPS, POLISH_STEPS = 6, 5
PROBES, PROBE_GAIN = 6, 0.3
SEARCH_PULL, POLISH_PULL = 0.01, 0.02


@dataclass
class Hybrid(Learned):
    """Gauss-Newton from the network's output, kept as far as the data support it."""

    attempts: int = 4

    def refine(self, channel: Channel, views: Tensor) -> list[Descent]:
        background = channel.ops.geometry.background
        mean = physical(views.mean(0), background)
        lossy = bool(abs2(mean.imag + 0j).sum() > 0.03**2 * abs2(mean).sum())
        region = _dilated(mean.abs() > FAINT * mean.abs().max(), 1) > 0
        mean = mean * region
        spread = abs2(views - views.mean(0)).mean(0) + (0.15 * _dilated(mean.abs(), 1)) ** 2
        certainty = 1 / (spread + 1e-4 * abs2(mean).max())
        search = Settings(25, S1, lossy, 0.02, K1, True, region, (mean, SEARCH_PULL * certainty))
        polish = search._replace(
            balanced=False, smoothing=S2, knee=K2, anchor=(mean, POLISH_PULL * certainty)
        )
        attempts = []
        for start, _ in zip(self._starts(channel, views, mean, region), range(self.attempts)):
            descent = Descent(search, [channel], start).run(SEARCH_STEPS)
            if descent.unexplained < PROMISING:
                descent = Descent(polish, [channel], descent.chi, descent.history).run(POLISH_STEPS)
            attempts.append(descent)
            if descent.unexplained < 0.04 + 0.25 * channel.noise:
                break
        return attempts

    def _starts(
        self, channel: Channel, views: Tensor, mean: Tensor, region: Tensor
    ) -> Iterator[Tensor]:
        yield _sharpened(mean)
        geometry = channel.ops.geometry
        snr = -20 * torch.tensor([max(channel.noise, 0.03)]).log10() + 0
        for attempt in range(1, 1000):
            guess, best = mean, (torch.inf, mean)
            guess = physical(views[attempt % len(views)], geometry.background) * region
            for probe in range(attempt * PROBES, (attempt + 1) * PROBES):
                chi = _sharpened(guess)
                state = Scattering(channel.ops, chi)
                best = min(best, (channel.misfit(state), chi), key=lambda pair: pair[0])
                view = probe % len(views)
                seen = self.predictions(
                    geometry, noisy(state.e_sca_mea[None], snr, [probe], channel.ops.mask), [view]
                )
                guess = (
                    physical(guess + PROBE_GAIN * (views[view] - seen[0, 0]), geometry.background)
                    * region
                )
            yield best[1]


S1, K1, S2, K2, PROMISING, SHARP = 0.5, 0.5, 0.5, 0.3, 0.3, 2.5


def _dilated(image: Tensor, cells: int) -> Tensor:
    return max_pool2d(image[None].float(), 2 * cells + 1, 1, cells)[0]


def _sharpened(chi: Tensor) -> Tensor:
    """Steepen the edges of a blurred map: push each cell towards 0 or the plateau around it."""
    level = divide(chi.abs(), chi.abs().max())
    plateau = divide(*avg_pool2d(torch.stack([level**5, level**4]), 9, 1, 4)).clamp(min=FAINT)
    return chi * divide(plateau * (SHARP * (level / plateau - 0.5) + 0.5).clamp(0, 1), level)
