"""The change of an object between two scans, imaged in the medium of the first.

The difference of the scans is fitted by the difference of two simulations, so errors that both
share cancel, and the prior acts on the change alone.
"""

from dataclasses import replace
from functools import partial

from torch import Tensor

from isp.physics.detector import Less
from isp.physics.material import OnTop
from isp.physics.physics import Physics
from isp.solvers.base import CHANGE_TOLERANCE, Problem, Solution
from isp.solvers.gauss_newton import GaussNewton
from isp.solvers.hopping import by_few_frequencies, hop
from isp.solvers.levenberg_marquardt import Fit, LevenbergMarquardt, stacked
from isp.solvers.outliers import screened


def about(physics: Physics, chi: Tensor) -> Physics:
    """The physics whose unknowns are a change of the map `chi`, and whose data are theirs."""
    before = physics.ops.zip(physics.solve(chi, CHANGE_TOLERANCE).data)
    detector = Less({ops.geometry.wavelength: data for ops, data in before}, physics.detector)
    knowledge = replace(physics.knowledge, base=chi, start=None)
    return Physics(physics, chi, OnTop(chi, physics.material), detector, knowledge)


def solve_change(physics: Physics, difference: Tensor, snr: float | None) -> Solution:
    """Gauss-Newton from no change, for a physics from `about`."""
    solver = GaussNewton()

    def solve(scene: Problem, _: bool) -> Fit:
        none = LevenbergMarquardt(solver.settings, scene.lowest(1), scene.empty()).fit
        return hop(scene, none, 0, solver.settings, solver.iterations)

    scenes = Problem.of(physics, difference, snr).scenes()
    return stacked([screened(scene, partial(by_few_frequencies, solve)) for scene in scenes])
