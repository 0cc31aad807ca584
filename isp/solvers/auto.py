"""The default solver: a search from several starts, which the data then judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from isp.physics.equation import ConvergenceError
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.solvers import trust
from isp.solvers.base import Findings, Problem, Solution
from isp.solvers.correction import shipped_corrector, unsuited
from isp.solvers.gauss_newton import GaussNewton
from isp.solvers.hopping import by_few_frequencies
from isp.solvers.hybrid import Hybrid
from isp.solvers.levenberg_marquardt import Fit, stacked
from isp.solvers.measures import distance, least_side, overdetermined
from isp.solvers.outliers import screened
from isp.solvers.parallel import for_each
from isp.solvers.search import MAX_CONFIRMED, OTHER, RIVAL_COST, Starts, cost, is_weak
from isp.solvers.starts import ALL, LARGE, TRAINING_FREE, empty, given

BETTER = 10.0  # in `cost`. A fit without the network's prior gains nearly this from noise alone
FAR_BETTER = 0.2  # share of the hybrid's misfit


@dataclass(frozen=True)
class Auto:
    """The best explanation of the data, from the hybrid and from the training-free starts.

    The hybrid comes first on a large domain, where little else succeeds. On a smaller one, the
    corrector's image is one start among others. More starts are tried only while the data may have
    a better explanation. Spikes and faulty antennas are left out.

    Args:
        checkpoint, trust: as for `Learned`.
    """

    checkpoint: str | Path | None = None
    trust: Sequence[str] = ()
    takes_start: ClassVar[bool] = True
    scene_by_scene: ClassVar[bool] = True

    @cached_property
    def _hybrid(self) -> Hybrid:
        return Hybrid(self.checkpoint, self.trust)

    def hybrid(self, geometry: Geometry | None) -> Hybrid | None:
        """The hybrid that it runs first in that geometry, if any; a checkpoint's runs in all."""
        if self.checkpoint is not None:
            return self._hybrid
        if geometry is None or least_side(geometry) <= LARGE or not overdetermined(geometry):
            return None
        return None if unsuited(shipped_corrector().geometry, geometry) else self._hybrid

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problem = Problem.of(physics, e_sca_mea, snr)
        if hybrid := self.hybrid(problem.physics.geometry):
            hybrid.require(problem.physics.geometry)
        trust.require_plausible(problem)
        solve = partial(_solve, hybrid)
        if self.checkpoint is None:  # a user's network needs all the frequencies that it knows
            solve = partial(by_few_frequencies, solve)
        return stacked(for_each(partial(screened, solve=solve), problem.scenes()))


def _solve(hybrid: Hybrid | None, scene: Problem, wary: bool) -> Fit:
    try:
        learned = hybrid.solve(scene) if hybrid else None
    except ConvergenceError:  # of a guess that cannot be simulated
        learned = None
    if learned is None:
        return GaussNewton().search(ALL).solve(scene, wary)
    families: Sequence[Starts]
    if learned.findings is None:
        families = (given(learned.chi), *TRAINING_FREE)
    elif is_weak(learned.chi, scene) or scene.physics.knowledge.start is not None:
        families = (empty,)  # a weak object needs no network, and may be of a kind that it lacks
    else:
        return learned
    searched = GaussNewton().search(families).solve(scene, wary)
    if not searched.history:
        return searched
    gain = cost(scene, learned.chi, learned.misfit) - cost(scene, searched.chi, searched.misfit)
    # Of two images that both fail, the network's is the nearer to the truth.
    left, before = scene.unexplained(searched.misfit), scene.unexplained(learned.misfit)
    if gain > BETTER and left < max(MAX_CONFIRMED, FAR_BETTER * before):
        return searched
    if gain > -RIVAL_COST and distance(searched.chi, learned.chi) > OTHER:
        return learned._replace(findings=Findings(0, searched.chi))
    return learned._replace(findings=learned.findings or Findings(0, None))
