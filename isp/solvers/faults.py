"""Tests for faults of a set-up. Each asks how well the data would fit, were that fault allowed."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from isp.physics.arrays import abs2, divide
from isp.physics.detector import Detector
from isp.physics.equation import ConvergenceError
from isp.physics.material import WithMetal
from isp.physics.noise import beyond_noise
from isp.physics.operators import Operators
from isp.physics.physics import Physics
from isp.solvers.base import SOLVE_TOLERANCE, Problem
from isp.solvers.levenberg_marquardt import LevenbergMarquardt
from isp.solvers.measures import resized
from isp.solvers.search import (
    MAX_CONFIRMED,
    MOST_MODEL_ERROR,
    TRIAL,
    Minima,
    Starts,
    cost,
    search_problem,
)
from isp.solvers.starts import given, uniform

POOR_FIT = 0.05  # the misfit beyond the noise from which faults are tested for
COLLAPSE = 0.5  # a fault is named if allowing it leaves less than this share of the misfit
CALIBRATED = 0.15  # a factor this near to 1 is within the error of a usual calibration
WIDER = 2.0  # times the domain's side, as far as the antennas leave room
STEPS = 6  # of Gauss-Newton: enough to show whether the misfit collapses
# The lead in `cost` that shows a polarisation. At one frequency, a TM object can imitate a TE one
# closely, and takes up a rig's errors better. No TE object imitates a TM one.
LIKELIER = {"TE": 8.0, "TM": 70.0}
GAIN_SWEEPS = 5  # of alternating least squares, which starts near its answer


class Faults:
    """The tests of one scene's set-up, given its image `chi`. They are made as a search is."""

    def __init__(self, scene: Problem, chi: Tensor) -> None:
        self.band, self.chi = search_problem(scene), chi
        self.geometry = self.band.physics.geometry

    @cached_property
    def own(self) -> LevenbergMarquardt:
        """Any solver's image is first brought to its minimum, so that only the fault is tested."""
        start = resized(self.chi, self.geometry.pixels)
        return LevenbergMarquardt(TRIAL, self.band, start).run(STEPS // 2)

    def diagnosis(self) -> str | None:
        """A fault without which the misfit collapses, and its remedy."""
        band, first = self.band, int(np.argmin(self.geometry.frequencies))
        with suppress(ConvergenceError):
            own, lowest = self.own, band.lowest(1)
            before, alone = own.unexplained, lowest.unexplained(own.misfits[first, None])
            if alone > POOR_FIT and _cured(alone, _conjugated(lowest)):
                return (
                    "The complex conjugate of the data fits far better: check the time convention. "
                    "If it is right, suspect the background, or a small resonant object"
                )
            if before > POOR_FIT and not self.geometry.phaseless:
                # A far worse fit may be a wrong minimum too, from which no factor leads.
                starts = [given(own.chi), *[uniform] * (before > MOST_MODEL_ERROR)]
                left, factor = _rescaled(band, starts)
                if _cured(before, left) and abs(factor - 1) > CALIBRATED:
                    return (
                        f"The data fit far better as {abs(factor):.2g} times an object's field, "
                        f"turned by {round(np.angle(factor, deg=True))} degrees: check the "
                        "calibration, the sources' amplitude and distance, and the background"
                    )
            # An object outside shows at every frequency, even at the one that fits best.
            everywhere = float(beyond_noise(own.misfits, band.noise).min()) > MAX_CONFIRMED
            if everywhere and _cured(alone, _widened(lowest)):
                return (
                    "An object is outside the domain, as a wider one fits better: "
                    "give a larger size"
                )
        return None

    def other_polarisation(self) -> str | None:
        """The remedy, if that is the likelier, by the fit and by the image's outline."""
        band, name = self.band, {"TM": "TE", "TE": "TM"}[self.geometry.polarisation]
        physics = band.physics.changed(band.data, polarisation=name, kernel="corrected")
        swapped = replace(band, physics=physics)
        with suppress(ConvergenceError):
            other = _from_empty(swapped.lowest(1))
            if other.unexplained > MOST_MODEL_ERROR:
                return None
            own, other = self.own, LevenbergMarquardt(TRIAL, swapped, other.chi).run(STEPS // 2)
            lead = cost(band, own.chi, own.misfits) - cost(swapped, other.chi, other.misfits)
            if lead > LIKELIER[name]:
                return f"The other polarisation explains the data better: give polarisation={name}"
        return None


def _cured(before: float, after: float) -> bool:
    return after < min(COLLAPSE * before, MOST_MODEL_ERROR)


def _from_empty(scene: Problem) -> LevenbergMarquardt:
    material = scene.physics.material
    scene = scene.made_of(material.material if isinstance(material, WithMetal) else material)
    return LevenbergMarquardt(TRIAL, scene, scene.empty()).run(STEPS)


def _conjugated(scene: Problem) -> float:
    """What is left unexplained under the other time convention, exp(+iwt)."""
    return _from_empty(replace(scene, data=scene.data.conj_physical())).unexplained


def _widened(scene: Problem) -> float:
    """What is left unexplained on a wider domain."""
    geometry = scene.physics.geometry
    antennas = [xy for xy in (geometry.sources, geometry.receivers) if xy is not None]
    room = 1.9 * abs(np.concatenate(antennas)).max(1).min() / geometry.size
    if (factor := min(WIDER, room)) <= 1 or scene.physics.free is not None:
        return math.inf
    wider = scene.on(round(geometry.pixels * factor**0.5), geometry.size * factor)
    return _from_empty(wider).unexplained


def _rescaled(scene: Problem, families: Sequence[Starts]) -> tuple[float, complex]:
    """What is left with a free complex factor on each frequency; and the lowest's factor."""
    pairs = scene.physics.ops.zip(scene.data)
    detector = FreeFactor({ops.geometry.wavelength: data for ops, data in pairs})
    minima = Minima(replace(scene, physics=Physics(scene.physics, detector=detector)))
    best = minima.explore(families).best.fit
    (lowest,) = minima.lowest.physics.solve(best.chi, SOLVE_TOLERANCE).each
    factor = detector.factor(lowest.e_sca_mea, lowest.ops)
    return scene.unexplained(best.misfit), complex(factor)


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

    def factor(self, e_sca_mea: Tensor, ops: Operators) -> Tensor:
        return _projection(e_sca_mea, self.measured[ops.geometry.wavelength])

    def data(self, e_sca_mea: Tensor, ops: Operators) -> Tensor:
        return self.factor(e_sca_mea, ops) * e_sca_mea

    def derivative(self, change: Tensor, e_sca_mea: Tensor, ops: Operators) -> Tensor:
        return self.factor(e_sca_mea, ops) * _across(e_sca_mea, change)

    def adjoint(self, change: Tensor, e_sca_mea: Tensor, ops: Operators) -> Tensor:
        return self.factor(e_sca_mea, ops).conj() * _across(e_sca_mea, change)


def _projection(onto: Tensor, values: Tensor, axes: tuple[int, ...] = (-2, -1)) -> Tensor:
    """The factor on `onto` that brings it nearest to `values`."""
    return divide((onto.conj() * values).sum(axes, True), abs2(onto).sum(axes, True))


def _across(direction: Tensor, values: Tensor) -> Tensor:
    return values - _projection(direction, values) * direction
