"""Gauss-Newton (distorted Born) inversion with total variation and physical bounds."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from isp import checks
from isp.physics.geometry import Geometry
from isp.physics.noise import beyond_noise
from isp.physics.state import ConvergenceError
from isp.solvers.base import Solution
from isp.solvers.contrast_source import CSI
from isp.solvers.descent import Channel, Descent, Settings, channels, collect

HOPS, STEPS_A_HOP = 4, 3
STUCK = 0.25  # a misfit beyond the noise that suggests a wrong minimum
SUSPECT = 0.1  # one that is worth a test of the time convention
REVERSED = "the complex conjugate of the data fits far better: check the time convention"


@dataclass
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
        checks.flag("hopping", self.hopping)
        self.settings = Settings(
            checks.integer("inner", self.inner),
            checks.positive("smoothing", self.smoothing),
            checks.flag("lossy", self.lossy),
            checks.positive("tolerance", self.tolerance),
        )

    def __call__(self, geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> Solution:
        descents = map(self.solve, channels(geometry, e_sca_mea, snr))
        return collect((d, [REVERSED] if self._time_reversed(d) else []) for d in descents)

    def solve(self, scene: list[Channel]) -> Descent:
        hops = {1, *(-(-len(scene) * hop // HOPS) for hop in range(1, HOPS + 1))}
        first, *later = sorted(hops) if self.hopping else [len(scene)]
        descent = self._from_nothing(scene[:first])
        for count in later:
            steps = self.iterations if count == len(scene) else STEPS_A_HOP
            descent = Descent(self.settings, scene[:count], descent.chi, descent.history).run(steps)
        return descent

    def _from_nothing(self, scene: list[Channel]) -> Descent:
        ops = scene[0].ops
        descent = Descent(self.settings, scene, torch.zeros_like(ops.e_inc[0]))
        if descent.run(self.iterations).unexplained < STUCK:
            return descent
        csi = CSI()
        start = csi.solve([csi.currents(c.ops, c.data) for c in scene], ops.geometry)[0]
        try:
            second = Descent(self.settings, scene, start, descent.history).run(self.iterations)
        except ConvergenceError:
            return descent
        return min(descent, second, key=lambda attempt: attempt.misfit)

    def _time_reversed(self, descent: Descent) -> bool:
        """Whether the lowest frequency's data fit twice as well under exp(+iwt)."""
        lowest = descent.scene[0]
        unexplained = beyond_noise(descent.misfits[0], lowest.noise)
        if unexplained < SUSPECT:
            return False
        channel = replace(lowest, data=lowest.data.conj_physical())
        trial = Descent(self.settings, [channel], torch.zeros_like(descent.chi))
        return trial.run(2 * STEPS_A_HOP).unexplained < unexplained / 2
