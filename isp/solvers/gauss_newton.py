"""Gauss-Newton inversion with total variation and physical bounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from isp import checks
from isp.physics.physics import Physics
from isp.solvers import starts, trust
from isp.solvers.base import Problem, Solution
from isp.solvers.levenberg_marquardt import Fit, Settings, stacked
from isp.solvers.parallel import for_each
from isp.solvers.refinement import Search
from isp.solvers.search import Starts


@dataclass(frozen=True)
class GaussNewton:
    """Fits the data by linearising the full physics about its image at each step.

    It is the distorted Born iterative method of W. C. Chew and Y. M. Wang, IEEE Trans. Medical
    Imaging 9, 218 (1990).

    It minimises sum_f ||E_sca_mea(chi) - data||^2 / variance_f + TV(chi), within bounds.
    The variances come from the data, and the prior's weight from them, so no setting depends
    on units or on the sources' amplitude. It starts from the empty domain and, unless that
    settles the matter, again from CSI's answer.

    Args:
        iterations: most steps with all frequencies, besides those that hopping did not need.
        inner: FISTA iterations a step.
        smoothing: the prior's weight.
        lossy: whether Im chi may differ from 0.
        hopping: bring in frequencies from the lowest up; otherwise use all at once, from the
            empty domain alone.
        tolerance: stop when a step would change chi by less than this share, and gains little.
    """

    iterations: int = 30
    inner: int = 60
    smoothing: float = 1.0
    lossy: bool = True
    hopping: bool = True
    tolerance: float = 0.01
    takes_start: ClassVar[bool] = True
    scene_by_scene: ClassVar[bool] = True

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
        return stacked(for_each(self.solve, problem.scenes()))

    @property
    def settings(self) -> Settings:
        return Settings(self.inner, self.smoothing, self.lossy, self.tolerance)

    def search(self, families: Sequence[Starts]) -> Search:
        """These settings, from other starts."""
        return Search(families, self.settings, self.iterations, self.hopping)

    def solve(self, scene: Problem) -> Fit:
        fit = self.search((starts.empty, starts.contrast_source))(scene)
        # Two starts are too few to vouch for an image, so the verdict makes a search of its own.
        return fit._replace(findings=None)
