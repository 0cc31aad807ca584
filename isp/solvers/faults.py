"""Tests for faults of a set-up. Each asks how well the data would fit, were that fault allowed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from isp.physics.arrays import abs2, divide
from isp.physics.detector import Detector
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.solvers.base import SOLVE_TOLERANCE, Problem
from isp.solvers.levenberg_marquardt import LevenbergMarquardt
from isp.solvers.search import TRIAL, Minima, Starts

STEPS = 6  # of Gauss-Newton: enough to show whether the misfit collapses
GAIN_SWEEPS = 5  # of alternating least squares, which starts near its answer


def conjugated(scene: Problem) -> Tensor:
    """The misfit (F,) under the other time convention, exp(+iwt)."""
    reversed_time = replace(scene, data=scene.data.conj_physical())
    empty = scene.data.new_zeros((scene.physics.geometry.pixels,) * 2)
    return LevenbergMarquardt(TRIAL, reversed_time, empty).run(STEPS).misfits


def rescaled(scene: Problem, families: Sequence[Starts]) -> tuple[Tensor, complex]:
    """The best misfit (F,) with a free complex factor on each frequency; and the lowest's."""
    pairs = scene.physics.ops.zip(scene.data)
    detector = FreeFactor({ops.geometry.wavelength: data for ops, data in pairs})
    minima = Minima(replace(scene, physics=Physics(scene.physics, detector=detector)))
    best = minima.explore(families).best.fit
    (lowest,) = minima.lowest.physics.solve(best.chi, SOLVE_TOLERANCE).each
    return best.misfit, complex(detector.factor(lowest.e_sca_mea, lowest.ops.geometry))


def with_gains(scene: Problem, predicted: Tensor) -> Tensor:
    """The misfit (F,) of predicted data ([F,] S, R) with a free complex gain on each antenna."""
    for _ in range(GAIN_SWEEPS):
        for axis in (-1, -2):
            predicted = predicted * _projection(predicted, scene.data, (axis,))
    # So many free numbers fit a share of any noise too, which is given back.
    mask = scene.physics.ops.mask
    free = sum(mask.shape[-2:]) / mask.sum((-2, -1))
    return scene.physics.misfit(predicted, scene.data) / (1 - free).clamp(min=0.25).sqrt()


@dataclass(frozen=True, eq=False)
class FreeFactor(Detector):
    """The field times the factor that best fits the data, which it holds by wavelength.

    This is variable projection, with the Jacobian of L. Kaufman, BIT 15, 49 (1975).
    """

    measured: dict[object, Tensor]

    def factor(self, e_sca_mea: Tensor, geometry: Geometry) -> Tensor:
        return _projection(e_sca_mea, self.measured[geometry.wavelength])

    def data(self, e_sca_mea: Tensor, geometry: Geometry) -> Tensor:
        return self.factor(e_sca_mea, geometry) * e_sca_mea

    def derivative(self, change: Tensor, e_sca_mea: Tensor, geometry: Geometry) -> Tensor:
        return self.factor(e_sca_mea, geometry) * _across(e_sca_mea, change)

    def adjoint(self, change: Tensor, e_sca_mea: Tensor, geometry: Geometry) -> Tensor:
        return self.factor(e_sca_mea, geometry).conj() * _across(e_sca_mea, change)


def _projection(onto: Tensor, values: Tensor, axes: tuple[int, ...] = (-2, -1)) -> Tensor:
    """The factor on `onto` that brings it nearest to `values`."""
    return divide((onto.conj() * values).sum(axes, True), abs2(onto).sum(axes, True))


def _across(direction: Tensor, values: Tensor) -> Tensor:
    return values - _projection(direction, values) * direction
