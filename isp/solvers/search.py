"""Gauss-Newton from several starts, keeping the best explanation of the data.

Starts are tried on a few low frequencies and a coarse grid.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from isp.physics.equation import ConvergenceError
from isp.physics.noise import beyond_noise
from isp.solvers import measures, outliers
from isp.solvers.base import SOLVE_TOLERANCE, Findings, Problem
from isp.solvers.hopping import hop
from isp.solvers.levenberg_marquardt import Fit, LevenbergMarquardt, Settings

TRIAL = Settings(inner=30, tolerance=0.02)
TRIAL_STEPS, FEWEST_STEPS = 12, 2
PATIENCE = 5  # steps at its last pace, within which a trial must be able to reach the best
SEARCH_CELLS, FEWEST_PIXELS = 16, 32  # cells a wavelength at the lowest frequency, and a side

# A wrong minimum has a turn of phase too many, or too few, inside the object. On generated
# problems, none that fitted the data delayed a wave by under 4.3 radians.
WEAK_DELAY = 3.5
SIMPLE = 8.0  # roughness; see `measures.roughness`
MOST_MODEL_ERROR = 0.25  # of the data, beyond the noise: what real rigs leave
MAX_CONFIRMED = 0.12  # the same, for a strong image that other starts reached too
ONLY_NOISE = 0.01  # the same, under which no other image could fit much better
CONFIRMED = 2  # other starts that must reach a strong image to end a search
INDEPENDENT = 150  # most measurements that count as independent, as a model's errors are smooth
OUTLINE_COST = 12.0  # on its logarithm: twice the outline must fit about 5% better
SAME, OTHER = 0.4, 0.7  # distances within which two maps are one image, and past which two
RIVAL_COST = 5.0  # an image that costs less than this more than the best is as plausible
HOPELESS = 1.5  # times the best misfit at the lowest frequency, which more would not make up


class Candidate(NamedTuple):
    """Where a start ended: on the search's frequencies, and at the lowest alone."""

    fit: Fit
    first: Fit
    cost: float


def search_problem(scene: Problem) -> Problem:
    """Up to three frequencies of the lowest octave, on a grid that the lowest needs."""
    geometry = scene.physics.geometry
    frequencies = np.array(geometry.frequencies)
    order = np.argsort(frequencies)
    octave = order[frequencies[order] < 2.1 * frequencies.min()]
    band = scene.at({int(octave[n]) for n in (0, len(octave) // 2, -1)})
    side = measures.least_side(geometry)
    pixels = max(round(SEARCH_CELLS * side), FEWEST_PIXELS)
    return band.on(pixels) if pixels < 0.75 * geometry.pixels else band


class Minima:
    """The minima of one scene's misfit that some starts lead to."""

    def __init__(
        self, scene: Problem, settings: Settings = TRIAL, steps: int = TRIAL_STEPS
    ) -> None:
        self.scene, self.settings, self.steps = search_problem(scene), settings, steps
        self.lowest, self.geometry = self.scene.lowest(1), self.scene.physics.geometry
        self.found: list[Candidate] = []
        self.latest = math.inf  # the cost that the last start led to

    @property
    def best(self) -> Candidate:
        if not self.found:
            raise ConvergenceError(
                "no start could be simulated: check the units and the calibration"
            )
        return min(self.found, key=lambda candidate: candidate.cost)

    def with_phase(self) -> Problem:
        """`lowest`, for a start that needs the complex field."""
        return self.lowest.with_phase(self.best.first.chi if self.found else None)

    def explore(self, families: Sequence["Starts"], wary: bool = False) -> "Minima":
        """Try each start in turn. A strong image can fit wrongly, so only a weak one ends this.

        If `wary`, so does a fit that shows outliers, which would spoil every other.
        """
        for chi in chain.from_iterable(starts(self) for starts in families):
            self.descend(chi)
            if self.found and (self._weak_and_sure() or (wary and self.spoilt)):
                break
        return self

    @property
    def spoilt(self) -> bool:
        return bool(outliers.in_scene(self.scene, self.best.fit.data).any())

    def descend(self, chi: Tensor) -> None:
        """Add the minimum that `chi` leads to, if it is worth a look."""
        try:
            first = self._trial(chi)
            fit = first if len(self.scene.physics.ops) == 1 else self._hopped(first)
        except ConvergenceError:
            fit = None
        self.latest = math.inf if fit is None else cost(self.scene, fit.chi, fit.misfit)
        if fit is not None:
            self.found.append(Candidate(fit, first, self.latest))

    def _trial(self, chi: Tensor) -> Fit:
        """Descend at the lowest frequency, for as long as the pace could still catch the best."""
        descent = LevenbergMarquardt(self.settings, self.lowest, chi)
        best = min((float(known.first.misfit) for known in self.found), default=math.inf)
        for step in range(self.steps):
            before = descent.misfit
            gain = before - descent.run(1).misfit
            if step >= FEWEST_STEPS and descent.misfit - PATIENCE * gain > best:
                break
        return descent.fit

    def _hopped(self, first: Fit) -> Fit | None:
        for known in self.found:  # more frequencies would tell nothing new
            if measures.distance(first.chi, known.first.chi) < SAME / 2:
                return known.fit
        if any(first.misfit > HOPELESS * known.first.misfit for known in self.found):
            return None
        return hop(self.scene, first, 1, self.settings, self.steps // 2)

    def fitted(self, confirmations: float) -> bool:
        """Whether the best leaves only noise, or is what so many other starts found too."""
        left = float(beyond_noise(self.best.first.misfit, self.lowest.noise))
        agreed = self.findings().confirmations >= confirmations and left < MAX_CONFIRMED
        return agreed or left < ONLY_NOISE

    def findings(self) -> Findings:
        best = self.best
        gaps = [(measures.distance(c.fit.chi, best.fit.chi), c) for c in self.found]
        rivals = [c for gap, c in gaps if gap > OTHER and c.cost < best.cost + RIVAL_COST]
        return Findings(
            sum(gap < SAME for gap, _ in gaps) - 1, rivals[0].fit.chi if rivals else None
        )

    def _weak_and_sure(self) -> bool:
        fit, left = self.best.fit, self.lowest.unexplained(self.best.first.misfit)
        if not is_weak(fit.chi, self.scene) or measures.roughness(fit.chi, self.geometry) > SIMPLE:
            return False
        confirmed = self.findings().confirmations > 0 and left < MOST_MODEL_ERROR
        return confirmed or self.scene.explains(fit.misfit)


type Starts = Callable[[Minima], Iterable[Tensor]]  # maps for its `lowest`, each made on demand


def cost(scene: Problem, chi: Tensor, misfit: Tensor) -> float:
    """Roughly, the negative log of the posterior probability of a map with misfits (F,).

    Each frequency has errors of its own size, so the logarithms of the misfits add. The lower count
    for more, as a right image fits the higher ones only once it is refined.
    """
    geometry = scene.physics.geometry
    weights = torch.tensor(geometry.wavelengths).to(misfit) ** 2
    mean = float(((misfit + 1e-3).log() * weights).sum() / weights.sum())
    likelihood = min(int(geometry.mask.sum()), INDEPENDENT) * mean
    return likelihood + OUTLINE_COST * math.log(measures.outline(chi, geometry) + 1)


def second_opinion(scene: Problem, chi: Tensor, families: Sequence[Starts]) -> Findings:
    """What a search says of a map that was found without one."""
    minima = Minima(scene).explore(families)
    best, chi = minima.best.fit, measures.resized(chi, minima.geometry.pixels)
    if measures.distance(chi, best.chi) <= (SAME + OTHER) / 2:
        return minima.findings()._replace(confirmations=minima.findings().confirmations + 1)
    physics = minima.scene.physics
    misfit = physics.misfit(
        physics.solve(chi, SOLVE_TOLERANCE, strict=False).data, minima.scene.data
    )
    better = cost(minima.scene, chi, misfit) < minima.best.cost - RIVAL_COST
    return Findings(0, None if better else best.chi)


def is_weak(chi: Tensor, scene: Problem) -> bool:
    return measures.delay(chi, scene.physics.geometry) < WEAK_DELAY
