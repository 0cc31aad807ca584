"""Spikes and faulty antennas: measurements that no image should be bent to fit.

Scales are medians, which the outliers themselves cannot move. An outlier must also stand out from
its neighbours, since in a lossy medium good measurements differ a thousandfold across the array.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from isp.physics.arrays import abs2
from isp.solvers.base import Problem
from isp.solvers.levenberg_marquardt import Fit

HASTY, THOROUGH = 2, 2  # most solves of each kind
GROSS = 15  # times the upper decile, and the neighbours: more than a large object's forward peak
SILENT, LOUD = 0.15, 6  # times the neighbouring antennas' signal
SPIKE = 7  # times the median residual; Gaussian noise passes that once in 10^14
UNLIKE = 0.9  # of its predicted value: more than an error of gain makes of a strong measurement
ALONE = 2.5  # times the residual of its neighbours
FITTED = 0.5  # the misfit that a neighbouring antenna must be under, for the fit to be a witness
FAULTY = 3.5  # times the median antenna's residual
WORTH = 0.25  # of its predicted signal, and of all that is left, for an outlier to matter
FEWEST = 6  # antennas, or measurements, below which a median shows nothing


def screened(scene: Problem, solve: Callable[[Problem, bool], Fit]) -> Fit:
    """Solve without what seems to be outliers, judge them all by that fit, and so on.

    Args:
        solve: if its second argument is true, it may give up on seeing outliers, and then returns
            a fit with no history.
    """
    green = scene.physics.ops
    found = green.join([suspects(data, ops.mask) for ops, data in green.zip(scene.data)])
    for attempt in range(HASTY + THOROUGH):
        left_out = found & (green.mask & ~found).any((-2, -1), keepdim=True)  # but never all
        fit = solve(scene.without(left_out), attempt < HASTY)._replace(left_out=left_out)
        predicted = fit.data
        if left_out.any():
            physics = scene.made_of(fit.material).physics
            predicted = physics.solve(fit.chi, scene.tolerance, strict=False).data
        found, errors = in_scene(scene, predicted), abs2(scene.data - predicted)
        missed = (errors * (found & ~left_out)).sum() > WORTH * (errors * ~left_out).sum()
        innocent = (left_out & ~found).sum() > WORTH * left_out.sum()
        if fit.history and not (missed or innocent):
            break
    return fit


def in_scene(scene: Problem, predicted: Tensor) -> Tensor:
    """The outliers ([F,] S, R) that some predicted data show."""
    green = scene.physics.ops
    parts = zip(green.zip(scene.data), green.split(predicted), strict=True)
    return green.join([outliers(data, model, ops.mask) for (ops, data), model in parts])


def suspects(data: Tensor, measured: Tensor) -> Tensor:
    """What stands out of one frequency's (S, R) before any fit, and would spoil the first."""
    size = data.abs() * measured
    if size.count_nonzero() < FEWEST:
        return torch.zeros_like(measured)
    gross = (size > GROSS * size[size > 0].quantile(0.9)) & (size > GROSS * _beside(size))
    found = gross
    for axis in (0, 1):
        own = _by_antenna(size * ~gross, measured & ~gross, axis)
        least, most = _neighbours(own, axis)
        odd = (own == 0) | (own < SILENT * least) | ((own > LOUD * most) & (most > 0))
        found = found | (odd & (own.isfinite().sum() >= FEWEST))
    return found & measured


def outliers(data: Tensor, predicted: Tensor, measured: Tensor) -> Tensor:
    """What a fit leaves of one frequency's (S, R), though it explains the rest."""
    size = (data - predicted).abs() * measured
    found = (size > SPIKE * size[measured].median()) & (size > UNLIKE * predicted.abs())
    found &= size > ALONE * _beside(size)
    for axis in (0, 1):
        own, signal, reported = (_by_antenna(v, measured, axis) for v in (size, predicted, data))
        faulty = (own > FAULTY * own.nanmedian()) & (own > ALONE * _neighbours(own, axis)[0])
        faulty &= _neighbours(own / reported, axis)[0] < FITTED
        found |= (
            (faulty | (reported == 0)) & (own > WORTH * signal) & (own.isfinite().sum() >= FEWEST)
        )
    found &= measured & (measured.sum() >= FEWEST)
    return found & (size[found].square().sum() > WORTH * size.square().sum())


def _by_antenna(values: Tensor, measured: Tensor, axis: int) -> Tensor:
    """Each antenna's median size along `axis`, zeros aside; 0 if all are, NaN if it has none."""
    size = torch.where(measured & (values != 0), values.abs(), torch.nan)
    median = size.nanmedian(axis, keepdim=True).values
    return torch.where(measured.any(axis, keepdim=True), median.nan_to_num(), torch.nan)


def _neighbours(own: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The lesser and the greater of the values of the antennas before and after each."""
    before, after = own.roll(1, 1 - axis), own.roll(-1, 1 - axis)
    return before.fmin(after), before.fmax(after)


def _beside(size: Tensor) -> Tensor:
    """The second largest of each entry's four neighbours, as one may be a spike too."""
    shifted = [size.roll(step, axis) for step in (1, -1) for axis in (0, 1)]
    return torch.stack(shifted).sort(0).values[-2]


def describe(left_out: Tensor, measured: Tensor) -> str:
    """Such as "source 3, receiver 3 and 2 spikes", from arrays ([F,] S, R). Indices start at 0."""
    left_out, measured = (flags.reshape(-1, *flags.shape[-2:]) for flags in (left_out, measured))
    parts, spikes = [], left_out
    for name, axis in (("source", 2), ("receiver", 1)):
        whole = (left_out == measured).all(axis, keepdim=True) & left_out.any(axis, keepdim=True)
        parts += [f"{name} {n}" for n in whole.any(0).flatten().nonzero()[:, 0].tolist()]
        spikes = spikes & ~whole
    if count := int(spikes.sum()):
        parts.append(f"{count} spike{'s' * (count > 1)}")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
