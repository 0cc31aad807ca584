"""The default solver: a search from several starts, which the data then judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.solvers import trust
from isp.solvers.base import Problem, Solution
from isp.solvers.gauss_newton import GaussNewton
from isp.solvers.hybrid import Hybrid
from isp.solvers.learned import mismatch
from isp.solvers.levenberg_marquardt import Fit, stacked
from isp.solvers.outliers import screened
from isp.solvers.search import MAX_CONFIRMED, Starts, cost, is_weak
from isp.solvers.starts import TRAINING_FREE, given

BETTER = 10.0  # in `cost`. A fit without the network's prior gains nearly this from noise alone
FAR_BETTER = 0.2  # share of the hybrid's misfit


@dataclass(frozen=True)
class Auto:
    """The best explanation of the data, from the hybrid and from the training-free starts.

    The hybrid comes first if its network suits the geometry. More starts are tried only while the
    data may have a better explanation. Spikes and faulty antennas are left out.

    Args:
        checkpoint, trust: as for `Learned`.
    """

    checkpoint: str | Path | None = None
    trust: Sequence[str] = ()
    takes_start: ClassVar[bool] = True

    @cached_property
    def _hybrid(self) -> Hybrid:
        return Hybrid(self.checkpoint, self.trust)

    def hybrid(self, geometry: Geometry | None) -> Hybrid | None:
        """The hybrid that it runs in that geometry, if any; a checkpoint's runs in all."""
        if self.checkpoint is None and (geometry is None or mismatch(Geometry.paper(), geometry)):
            return None
        return self._hybrid

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problem = Problem.of(physics, e_sca_mea, snr)
        if hybrid := self.hybrid(problem.physics.geometry):
            hybrid.require(problem.physics.geometry)
        trust.require_plausible(problem)
        return stacked([screened(scene, partial(_solve, hybrid)) for scene in problem.scenes()])


def _solve(hybrid: Hybrid | None, scene: Problem, wary: bool) -> Fit:
    if hybrid is None:
        return GaussNewton().search(TRAINING_FREE).solve(scene, wary)
    learned = hybrid.solve(scene)
    families: Sequence[Starts]
    if learned.findings is None or not learned.converged:
        families = (given(learned.chi), *TRAINING_FREE)
    elif is_weak(learned.chi, scene):  # which needs no network, and may be of a kind that it lacks
        families = TRAINING_FREE[:1]
    else:
        return learned
    searched = GaussNewton().search(families).solve(scene, wary)
    if not searched.history:
        return searched
    gain = cost(scene, learned.chi, learned.misfit) - cost(scene, searched.chi, searched.misfit)
    # Of two images that both fail, the network's is the nearer to the truth.
    left, before = scene.unexplained(searched.misfit), scene.unexplained(learned.misfit)
    return searched if gain > BETTER and left < max(MAX_CONFIRMED, FAR_BETTER * before) else learned
