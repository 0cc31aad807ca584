"""Reasons not to trust a reconstruction, from the map and the data alone."""

import math
from collections.abc import Iterator, Sequence
from statistics import median_low

from torch import Tensor
from torch.nn.functional import avg_pool2d

from isp.physics.geometry import Geometry
from isp.physics.noise import beyond_noise

MAX_UNEXPLAINED = 0.3  # of the data, beyond noise; calibration alone leaves up to about 0.25
MAX_AT_ONE_FREQUENCY = 0.8
MAX_NOISE = 0.6  # an estimate above this, 2.5 dB, more often shows a wrong set-up
MIN_CONTRAST = 1e-3
MIN_CELLS = 2.5  # a wavelength, inside the object
CAUSES = (
    "Causes are a metal target, a domain too small, a wrong time convention, background or "
    "calibration, and a contrast too high for this method"
)


def doubts_about(
    geometry: Geometry,
    chi: Tensor,
    misfits: Sequence[float],
    noises: Sequence[float],
    estimated: bool,
) -> list[str]:
    """For one map (N, N).

    Args:
        misfits, noises: shares of the data's norm, lowest frequency first; a noise may be NaN.
        estimated: whether the noises come from the data, not from the user.
    """
    levels = [0 if math.isnan(noise) else noise for noise in noises]
    excess = [beyond_noise(m, 1.1 * noise) for m, noise in zip(misfits, levels, strict=True)]
    # By the median frequency, as calibration often fails at the ends of a band.
    middle = excess.index(median_low(excess))
    noise = noises[middle]
    about = "unknown: give snr" if math.isnan(noise) else f"about {noise:.0%}"
    fit = f"its misfit is {misfits[middle]:.0%}, and the noise {about}. {CAUSES}"
    found = []
    if excess[middle] > MAX_UNEXPLAINED:
        found.append(f"the image does not explain the data: {fit}")
    elif excess[middle] > MAX_UNEXPLAINED / 3 and _scattered(chi):
        found.append(f"the image rests on scattered cells: {fit}")
    elif max(excess) > MAX_AT_ONE_FREQUENCY:
        frequency = sorted(geometry.frequencies)[excess.index(max(excess))]
        found.append(f"the image does not explain the data at {frequency / 1e9:.3g} GHz")
    if estimated and median_low(levels) > MAX_NOISE:
        found.append(
            "much of the data cannot come from any object in the domain: check the antennas' order "
            "and calibration, and that the domain holds every object. If it is noise, give snr"
        )
    return found + list(_about_the_map(geometry, chi))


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
