"""Spikes and faulty antennas: measurements that no image should be bent to fit.

Scales are medians, which the outliers themselves cannot move.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from isp.physics.arrays import abs2, divide
from isp.solvers.base import SOLVE_TOLERANCE, Problem
from isp.solvers.levenberg_marquardt import Fit

HASTY, THOROUGH = 2, 2  # most solves of each kind
GROSS = 15  # times the data's upper decile: more than the forward peak of a large object
SILENT, LOUD = 0.15, 6  # times the median antenna's signal
SPIKE = 7  # times the median residual; Gaussian noise passes that once in 10^14
UNLIKE = 0.9  # of its predicted value: more than an error of gain makes of a strong measurement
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
        left_out = found
        fit = solve(scene.without(left_out), attempt < HASTY)._replace(left_out=left_out)
        predicted = fit.data
        if left_out.any():
            predicted = scene.physics.solve(fit.chi, SOLVE_TOLERANCE, strict=False).data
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
    gross = data.abs() > GROSS * data[measured].abs().quantile(0.9)
    found = gross & (measured.sum() >= FEWEST)
    for axis in (0, 1):
        size, typical = _by_antenna(data, measured & ~gross, axis)
        found = found | (size < SILENT * typical) | (size > LOUD * typical)
    return found & measured if data.any() and (measured & ~found).any() else found & False


def outliers(data: Tensor, predicted: Tensor, measured: Tensor) -> Tensor:
    """What a fit leaves of one frequency's (S, R), though it explains the rest."""
    residual = (data - predicted) * measured
    size = residual.abs()
    spikes = (size > SPIKE * size[measured].median()) & (size > UNLIKE * predicted.abs())
    antennas = torch.zeros_like(measured)
    for axis in (0, 1):
        # By the median of its own pairs, so that a few spikes do not condemn an antenna.
        own = torch.where(measured, size, torch.nan).nanmedian(axis, keepdim=True).values
        signal = _by_antenna(predicted, measured, axis)[0]
        enough = own.isfinite().sum() >= FEWEST
        antennas |= (own > FAULTY * own.nanmedian()) & (own > WORTH * signal) & enough
    found = (spikes | antennas) & measured & (measured.sum() >= FEWEST)
    return found & (abs2(residual)[found].sum() > WORTH * abs2(residual).sum())


def _by_antenna(values: Tensor, measured: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Each antenna's RMS over the pairs along `axis`, and their median; NaN if they are too few."""
    counts = measured.sum(axis, keepdim=True)
    size = divide(abs2(values * measured).sum(axis, keepdim=True), counts).sqrt()
    typical = torch.where(counts > 0, size, torch.nan).nanmedian()
    return size, torch.where((counts > 0).sum() >= FEWEST, typical, torch.nan)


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
