"""The starts of the default solver, each a family for `isp.solvers.search`."""

import math
from collections.abc import Iterator
from itertools import chain, islice

from torch import Tensor

from isp.solvers.contraction import CIE, FILLS, until_fitted
from isp.solvers.contrast_source import CSI
from isp.solvers.correction import corrected, shipped_corrector, unsuited
from isp.solvers.measures import resized, side_in_wavelengths
from isp.solvers.sampling import uniform_starts
from isp.solvers.search import CONFIRMED, Candidate, Minima, Starts

UNIFORM = 4  # of the best-fitting; the right one is seldom further down
LARGE = 4.5  # wavelengths a side, from which each attempt takes seconds and few succeed
LEVELLED = 4  # of the most promising, at most
PROMISING = 15.0  # how far above the best their cost may be


def empty(minima: Minima) -> Iterator[Tensor]:
    """The user's guess, if there is one, and then no object."""
    if minima.lowest.physics.knowledge.start is not None:
        yield resized(minima.lowest.start(), minima.geometry.pixels)
    yield minima.lowest.empty()


def given(chi: Tensor) -> Starts:
    """The family of one map, from any grid."""
    return lambda minima: [resized(chi, minima.geometry.pixels)]


def learned(minima: Minima) -> Iterator[Tensor]:
    """The shipped corrector's image, on a rig that it serves."""
    scene, network = minima.lowest, shipped_corrector()
    if not unsuited(network.geometry, scene.physics.geometry):
        yield corrected(network, scene)


def uniform(minima: Minima) -> Iterator[Tensor]:
    """For voids, fat in water, and lossy objects."""
    yield from uniform_starts(minima.lowest, minima.with_phase().data)[:UNIFORM]


def contraction(minima: Minima) -> Iterator[Tensor]:
    """For strong objects. The most promising are then levelled, and the best is sharpened."""
    scene, tried = minima.with_phase(), []
    if side_in_wavelengths(scene.physics.geometry) > LARGE:
        yield next(CIE().minima(scene)).chi
        return
    lossy, real = CIE(attempts=2 * len(FILLS) + 1).minima(scene), CIE(lossy=False).minima(scene)

    def offer(chi: Tensor) -> Iterator[Tensor]:
        yield chi
        tried.append((minima.latest, chi))

    for start in until_fitted(minima, chain(islice(lossy, 1), real, lossy)):
        yield from offer(start.chi)

    levelled: list[Candidate] = []
    while len(levelled) < LEVELLED and not minima.fitted(CONFIRMED):
        others = [found for found in minima.found if not any(found is done for done in levelled)]
        found = min(others, key=lambda found: found.cost, default=None)
        if found is None or found.cost > minima.best.cost + PROMISING:
            break
        levelled.append(found)
        yield from offer(CIE().levelled(scene, found.first.chi).chi)
    cost, chi = min(tried, key=lambda pair: pair[0])
    if cost < minima.best.cost + PROMISING and not minima.fitted(confirmations=math.inf):
        yield CIE().sharpened(scene, chi).chi


def contrast_source(minima: Minima) -> Iterator[Tensor]:
    """For a scene that the empty domain's start left unexplained."""
    scene = minima.lowest
    if not scene.explains(minima.best.first.misfit):
        scene = minima.with_phase()
        yield CSI()(scene.physics, scene.data[None], None).chi[0]


TRAINING_FREE = (empty, uniform, contraction)
ALL = (empty, learned, uniform, contraction)
