"""The antennas' gains, from a scan whose field is known: the empty rig's, or a cylinder's.

A rig records g[s, r] E[s, r]. The factor g is a product of a gain for the source, a gain for the
receiver and a pattern, which depends on the angle between the two. Each is fitted by least squares
in turn, at each frequency.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp import progress
from isp.physics.geometry import Geometry

SWEEPS = 100  # of alternating least squares, at most
SETTLED = 0.01  # a change, over the misfit, that ends them
EXACT = 0.01  # a misfit that no further factor is worth lowering
SECTOR = 1.0  # degrees over which the pattern is one number
NEEDED = 0.5  # a pattern is believed if it leaves less than this share of the misfit
POOR = 0.3  # a misfit that the noise and the couplings of a usual rig do not reach
GAINS = "a gain for each antenna"
GAINS_AND_PATTERN = "a gain for each antenna, and their pattern"
SOURCES_AND_PATTERN = "a gain for each source, and a pattern"
FACING = "a gain for each source, from the receiver opposite it"


@dataclass(frozen=True, eq=False)
class Calibration:
    """What a known scan says of the rig.

    Attributes:
        factors: (F, S, R), the recorded over the modelled field.
        misfit: (F,), what the fitted model leaves of the known scan; infinite if it has as many
            factors as data. For FACING, that is of the other paths through the domain.
        model: the kinds of factor that were needed, in words.
        gains_misfit: (F,), what GAINS leaves.
    """

    factors: NDArray
    misfit: NDArray
    model: str
    gains_misfit: NDArray

    def report(self, cylinder: bool = False) -> str:
        scan = "the cylinder" if cylinder else "the empty scan"
        text, checked = f"Calibrated with {self.model}", self.misfit[np.isfinite(self.misfit)]
        if not checked.size:
            return f"{text}; {scan} has too few pairs to check that."
        low, high = (f"{max(end, 0.001):.1%}" for end in (checked.min(), checked.max()))
        span = low if low == high else f"{low} to {high}, by frequency"
        if facing := self.model == FACING:
            text += f"; across the domain, the beam differs from the model's by {span}."
        else:
            text += f"; {scan} fits within {span}."
        suspects = "the cylinder's radius and eps_r, " * cylinder + "the antennas' positions"
        # A horn's beam narrows with frequency, whereas a mistake spoils every frequency.
        if (checked.min() if facing else np.median(checked)) > POOR:
            return f"{text} That is poor: check {suspects} and order, and the background."
        # In a ring, a wrong medium also changes the field by the angle alone, as a pattern does.
        if self.model not in (GAINS, FACING) and np.isfinite(alone := np.median(self.gains_misfit)):
            unless = "unless the antennas are directive"
            text += (
                f" Gains alone leave {alone:.0%}: {unless}, check {suspects} and the background."
            )
        return text


class _Fit(NamedTuple):
    factors: list[NDArray]  # (F, S, R), one for each kind
    misfit: NDArray  # (F,)


@progress.shown("Calibrating")
def calibrate(
    geometry: Geometry, recorded: NDArray, modelled: NDArray, scattered: bool = False
) -> Calibration:
    """From fields (F, S, R), of which those that the model cannot give are NaN in `modelled`.

    Args:
        scattered: whether they are a known object's scattered field, which has passed through the
            same part of each antenna's pattern as any other object's. The direct field has not,
            except between antennas that face each other.
    """
    usable = geometry.mask.reshape(recorded.shape) & np.isfinite(modelled) & (recorded != 0)
    if (empty := np.flatnonzero(~usable.any((1, 2)))).size:
        raise ValueError(
            f"cannot calibrate at {geometry.frequencies[empty[0]] / 1e9:g} GHz: the known scan is "
            "zero, or holds only antennas that listen to themselves"
        )
    recorded, modelled = (np.where(usable, field, 0) for field in (recorded, modelled))
    source, receiver = np.meshgrid(*map(np.arange, recorded.shape[1:]), indexing="ij")
    apart = _degrees_apart(geometry)
    sector = np.rint(apart / SECTOR).astype(int) % round(360 / SECTOR)
    # With gains on both sides, a lopsided pattern could not be told from a twist of their phases.
    mirrored = np.rint(abs(apart) / SECTOR).astype(int)
    gains, pattern, both = (
        _fit(recorded, modelled, labels)
        for labels in ([source, receiver], [source, sector], [source, receiver, mirrored])
    )
    left = [float(np.median(fit.misfit)) + EXACT for fit in (gains, pattern, both)]
    if left[2] < NEEDED * min(left[:2]) and left[2] < POOR:
        sending, receiving, shape = both.factors
        shape = shape if scattered else _facing(shape, apart, usable).mean(1, keepdims=True)
        factors, misfit, model = sending * receiving * shape, both.misfit, GAINS_AND_PATTERN
    elif left[0] < np.inf and NEEDED * left[0] <= left[1]:
        factors, misfit, model = np.multiply(*gains.factors), gains.misfit, GAINS
    # What remains is like horns and one receiver that moves, which has no gains to find.
    elif scattered:
        factors, misfit, model = np.multiply(*pattern.factors), pattern.misfit, SOURCES_AND_PATTERN
    else:
        factors, model = _facing(recorded / np.where(usable, modelled, 1), apart, usable), FACING
        # A turntable repeats one empty scan for every source, which any pattern fits exactly.
        facing = _facing(np.broadcast_to(receiver, usable.shape), apart, usable)
        others = usable & _through_domain(geometry) & (abs(apart) > 90) & (receiver != facing)
        gap, size = (
            np.linalg.norm(field * others, axis=(1, 2))
            for field in (factors * modelled - recorded, recorded)
        )
        misfit = np.divide(gap, size, out=np.full(len(gap), np.inf), where=size > 0)
    return Calibration(np.broadcast_to(factors, recorded.shape), misfit, model, gains.misfit)


def _through_domain(geometry: Geometry) -> NDArray:
    """(S, R), true where the line from source to receiver meets the circle inside the square."""
    receivers = geometry.receivers @ [1, 1j]
    if geometry.sources is None:
        along = (geometry.directions @ [1, 1j])[:, None]
    else:
        along = receivers - (geometry.sources @ [1, 1j])[:, None]
    return abs((receivers * along.conj()).imag) < abs(along) * geometry.size / 2


def _degrees_apart(geometry: Geometry) -> NDArray:
    """(S, R), from -180 to 180, as seen from the origin."""
    sources = -geometry.directions if geometry.sources is None else geometry.sources
    turns = (geometry.receivers @ [1, 1j]) * (sources @ [1, -1j])[:, None]
    return np.angle(turns, deg=True)


def _facing(values: NDArray, apart: NDArray, usable: NDArray) -> NDArray:
    """Each source's value at the receiver opposite it, (F, S, 1)."""
    opposite = np.where(usable, abs(apart), -1).argmax(2)
    return np.take_along_axis(values, opposite[..., None], 2)


def _fit(recorded: NDArray, modelled: NDArray, kinds: list[NDArray]) -> _Fit:
    """Pairs share a factor of each kind if they share its label (S, R)."""
    each = [_fit_one(*fields, kinds) for fields in zip(recorded, modelled, strict=True)]
    factors, misfit = zip(*each, strict=True)
    return _Fit(list(np.stack(factors, axis=1)), np.array(misfit))


def _fit_one(recorded: NDArray, modelled: NDArray, kinds: list[NDArray]) -> tuple[NDArray, float]:
    # Errors count relative to the field, so that neighbouring antennas do not decide alone; but
    # not among the weaker half, where noise may rule.
    used = recorded != 0
    weight = 1 / np.hypot(abs(recorded), np.median(abs(recorded[used])))
    y, model = recorded * weight, modelled * weight
    # Cables give any phase, and alternation from equal gains could end in a twisted minimum.
    table = np.zeros((len(y), kinds[1].max() + 1), complex)
    np.add.at(table, (kinds[0], kinds[1]), np.exp(1j * np.angle(y * model.conj())) * abs(y))
    sending = np.linalg.svd(table, False)[0][:, 0]
    labels, y, model = [kind[used] for kind in kinds], y[used], model[used]
    values = [sending, *(np.ones(kind.max() + 1, complex) for kind in kinds[1:])]
    fitted = np.zeros_like(y)
    for _ in range(SWEEPS):
        previous = fitted
        for n in (*range(1, len(kinds)), 0):
            others = (v[k] for m, (v, k) in enumerate(zip(values, labels, strict=True)) if m != n)
            rest = model * np.prod([*others], axis=0)
            values[n] = _ratios(labels[n], y * rest.conj(), abs(rest) ** 2, len(values[n]))
        fitted = rest * values[0][labels[0]]
        if np.linalg.norm(fitted - previous) <= SETTLED * np.linalg.norm(fitted - y):
            break
    # Free numbers fit a share of any error too, which is given back.
    spare = 1 - (sum(len(np.unique(kind)) - 1 for kind in labels) + 1) / len(y)
    misfit = np.linalg.norm(fitted - y) / np.linalg.norm(y) / spare**0.5 if spare > 0 else np.inf
    return np.stack([v[kind] for v, kind in zip(values, kinds, strict=True)]), float(misfit)


def _ratios(labels: NDArray, above: NDArray, below: NDArray, count: int) -> NDArray:
    """For each label, the sum of `above` over that of `below`; 0 if it has none."""
    real, imag, total = (np.bincount(labels, v, count) for v in (above.real, above.imag, below))
    return (real + 1j * imag) / np.where(total > 0, total, 1)
