"""Every rule on whether to believe data or a reconstruction. None sees the truth."""

import math
from collections.abc import Iterator
from statistics import median_low

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from isp.physics.arrays import rms
from isp.physics.geometry import Geometry
from isp.physics.noise import beyond_noise
from isp.solvers.base import Problem, Solution

MAX_UNEXPLAINED = 0.3  # of the data, beyond noise; calibration alone leaves up to about 0.25
MAX_AT_ONE_FREQUENCY = 0.8
MAX_NOISE = 0.6  # an estimate above this, 2.5 dB, more often shows a wrong set-up
POOR_FIT = 0.1  # beyond noise; from here the map's shape and the time convention are in question
MODEL_ERROR = 0.04  # what a right map leaves beyond the noise, from the grid and the prior
MIN_CONTRAST = 1e-3
MIN_CELLS = 2.5  # a wavelength, inside the object
MIN_DATA = 1e-15  # of the amplitude; the squares of weaker data leave single precision
CAUSES = (
    "Causes are a metal target, a domain too small, a wrong time convention, background or "
    "calibration, and a contrast too high for this method"
)


def require_plausible(problem: Problem) -> None:
    """Refuse data on a scale that no fit can reach."""
    physics = problem.physics
    sizes = physics.norm(problem.data)
    if (weakest := float(torch.where(sizes > 0, sizes, 1).min())) < MIN_DATA:
        raise ValueError(
            f"the measurements are only {weakest:.1g} of the amplitude, too weak for "
            "single precision: check the amplitude, and the background's loss"
        )
    for ops, data in physics.ops.zip(problem.data):
        # A passive object returns at most the incident wave in each of its 2 k a + 1 harmonics.
        geometry, k = ops.geometry, abs(ops.geometry.wavenumber)
        outgoing = 4 * ops.receiver_rows.abs().max() / (k * geometry.cell_size) ** 2
        limit = ops.e_inc.abs().max() * outgoing * (2**0.5 * k * geometry.size + 3)
        if (excess := float(data.abs().max() / limit)) > 3:
            raise ValueError(
                f"the measurements are {excess:.3g} times stronger than any object in this domain "
                "can scatter: calibrate them, or give the geometry its sources' amplitude"
            )


def explains(scene: Problem, misfit: Tensor, margin: float = 2) -> bool:
    """Morozov's discrepancy principle: whether the misfits (F,) are the noise's.

    It allows `margin` times the model's error, and for the error of the noise's estimate.
    """
    noise = float(rms(scene.noise.nan_to_num()))
    return scene.unexplained(misfit) <= margin * MODEL_ERROR + noise / 4


def convention_in_doubt(misfit: Tensor, noise: Tensor) -> bool:
    """Whether one frequency fits so poorly that the other time convention is worth a try."""
    return bool(beyond_noise(misfit, noise) >= POOR_FIT)


def doubts(
    problem: Problem, solution: Solution, misfit: Tensor, estimated: bool
) -> list[list[str]]:
    """For each scene, the reasons not to trust it.

    Args:
        misfit: (B, F).
        estimated: whether the problem's noise comes from the data, not from the user.
    """
    geometry, found = problem.physics.geometry, []
    lowest = int(np.argmin(geometry.frequencies))
    for n, (scene, chi) in enumerate(zip(problem.scenes(), solution.chi, strict=True)):
        reasons = list(_about_the_fit(geometry, chi, misfit[n], scene.noise))
        if estimated and median_low(scene.noise.nan_to_num().tolist()) > MAX_NOISE:
            reasons.append(
                "much of the data cannot come from any object in the domain: check the antennas' "
                "order and calibration, and that the domain holds every object. If it is noise, "
                "give snr"
            )
        reasons += _about_the_map(geometry, chi)
        if solution.conjugate_misfit is not None:
            both = torch.stack([misfit[n, lowest].cpu(), solution.conjugate_misfit[n]])
            given, conjugate = beyond_noise(both, scene.noise[lowest].cpu())
            if conjugate < given / 2:
                reasons.append(
                    "the complex conjugate of the data fits far better: check the time convention"
                )
        if solution.guessed and not explains(scene, misfit[n]):
            reasons.append(
                "no refinement brought the misfit down to the noise: it rests on the network's "
                "guess"
            )
        found.append(reasons)
    return found


def _about_the_fit(geometry: Geometry, chi: Tensor, misfit: Tensor, noise: Tensor) -> Iterator[str]:
    excess = beyond_noise(misfit, 1.1 * noise).tolist()
    # By the median frequency, as calibration often fails at the ends of a band.
    middle = excess.index(median_low(excess))
    level = float(noise[middle])
    about = "unknown: give snr" if math.isnan(level) else f"about {level:.0%}"
    fit = f"its misfit is {float(misfit[middle]):.0%}, and the noise {about}. {CAUSES}"
    if excess[middle] > MAX_UNEXPLAINED:
        yield f"the image does not explain the data: {fit}"
    elif excess[middle] > POOR_FIT and _scattered(chi):
        yield f"the image rests on scattered cells: {fit}"
    elif max(excess) > MAX_AT_ONE_FREQUENCY:
        frequency = geometry.frequencies[excess.index(max(excess))]
        yield f"the image does not explain the data at {frequency / 1e9:.3g} GHz"


def _strong(chi: Tensor) -> Tensor:
    return chi.abs() > chi.abs().max() / 3


def _scattered(chi: Tensor) -> bool:
    """Whether most neighbours of the strong cells are weak."""
    strong = _strong(chi)
    return bool(avg_pool2d(strong[None].float(), 3, 1, 1)[0, strong].mean() < 0.5)


def _about_the_map(geometry: Geometry, chi: Tensor) -> Iterator[str]:
    strong = _strong(chi)
    if not strong.any():
        return
    if (peak := float(chi.abs().max())) < MIN_CONTRAST:
        yield f"the contrast is only {peak:.1g}: check the calibration and the sources' amplitude"
    eps_r = geometry.background * (1 + chi[strong])
    if eps_r.imag.sum() > (eps_r.real + geometry.background.imag).sum():
        yield "the target conducts like metal: its outline may be right, but not its values"
    if strong.sum() - strong[1:-1, 1:-1].sum() > len(chi) / 4:
        yield "the target reaches the edge of the domain, which may be too small"
    index = float((1 + chi[strong]).abs().median().clamp(min=1).sqrt())
    if (cells := geometry.cells_per_wavelength / index) < MIN_CELLS:
        yield f"the grid has only {cells:.1f} cells a wavelength in the target: add pixels"
