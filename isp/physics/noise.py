"""Measurement noise: adding it, and estimating it from the data alone."""

import secrets
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import Array, as_complex, check_finite, check_shape, divide, energy, like
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators

MIN_REDUNDANCY = 30  # independent noise samples that make an estimate
RADIATING = 1e-4  # of the strongest mode's power, under which a mode holds only noise


def seed_of(*parts: int) -> int:
    """One seed from several, such as (seed, epoch, sample)."""
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1, np.uint64)[0]) >> 1


def noisy(
    fields: Tensor, axes: int, snr: Tensor, seeds: Sequence[int], mask: Tensor | None = None
) -> Tensor:
    """Fields (B, ...) plus circular Gaussian noise of power mean |field|^2 10^(-snr/10).

    The mean is over the last `axes` axes, so each scene and frequency has its own. Each scene has
    its `snr` (B,) in dB and its seed. The mean and the noise cover only the entries in `mask`.
    """
    source = fields.device if fields.is_cuda else torch.device("cpu")
    generator = torch.Generator(source)
    noise = torch.empty(fields.shape, dtype=fields.dtype, device=source)
    for scene, seed in zip(noise, seeds, strict=True):
        scene.normal_(generator=generator.manual_seed(seed))
    noise = noise.to(fields.device)
    if mask is None:
        power = energy(fields, axes) / fields.shape[-axes:].numel()
    else:
        fields = torch.where(mask, fields, 0)
        power = energy(fields.to(torch.complex128), axes) / mask.flatten(-axes).sum(-1)
        noise *= mask
    ratio = (10 ** (-snr.to(fields.device) / 20)).view(-1, *[1] * (power.ndim - 1))
    level = (power.sqrt() * ratio).to(fields.real.dtype)
    return noise.mul_(level.view(*level.shape, *[1] * axes)).add_(fields)


def add_noise(
    geometry: Geometry, e_sca_mea: Array, snr: float | None, seed: int | None = None, first: int = 0
) -> Array:
    """Measurements (..., [F,] S, R) with noise at `snr` dB of each scene's power at each frequency.

    Without a `seed`, each call draws fresh noise. With one, scene n's noise depends only on
    (seed, first + n), on any device.
    """
    snr = checks.snr("snr", snr)
    seed = secrets.randbits(63) if seed is None else checks.integer("seed", seed, 0)
    clean = as_complex("e_sca_mea", e_sca_mea)
    check_shape("e_sca_mea", clean, geometry.data_shape)
    if snr is None:
        return like(clean, e_sca_mea)
    mask = torch.tensor(geometry.mask).expand(clean.shape).reshape(-1, *clean.shape[-2:])
    check_finite("e_sca_mea", torch.where(mask.view(clean.shape), clean.cpu(), 0))
    seeds = [seed_of(seed, first * len(geometry.wavelengths) + n) for n in range(len(mask))]
    result = noisy(clean.cpu().reshape(mask.shape), 2, torch.tensor(snr), seeds, mask)
    return like(result.reshape(clean.shape).to(clean.device), e_sca_mea)


def noise_level(ops: Operators, e_sca_mea: Tensor, snr: float | None = None) -> Tensor:
    """||noise|| / ||data|| of measurements (B, S, R), from `snr` in dB or else from the data.

    Two parts of the data can hold no signal. Where antennas both send and receive, reciprocity
    makes E_sca_mea symmetric. And the receivers may outnumber the modes that the domain radiates.
    With neither, the estimate is NaN.
    """
    if snr is not None:
        return e_sca_mea.real.new_full((len(e_sca_mea),), (1 + 10 ** (snr / 10)) ** -0.5)
    data = e_sca_mea.to(torch.complex128)
    power, samples = _nonreciprocal(ops, data)
    if samples < MIN_REDUNDANCY and not ops.geometry.phaseless:
        power, samples = _nonradiating(ops, data)
    if samples < MIN_REDUNDANCY:
        return torch.full_like(power, torch.nan).float()
    return divide(power / samples * ops.mask.sum(), energy(data, 2)).sqrt().float()


def beyond_noise(misfit: Tensor, noise: Tensor) -> Tensor:
    """The part of a relative misfit that the noise does not explain; all, if that is NaN."""
    return (misfit**2 - noise.nan_to_num() ** 2).clamp(min=0).sqrt()


def _nonreciprocal(ops: Operators, data: Tensor) -> tuple[Tensor, float]:
    sources, receivers = ops.geometry.transceivers
    mask = ops.mask[sources][:, receivers]
    both = (mask & mask.T).triu(1)
    shared = data[:, sources][:, :, receivers]
    return energy((shared - shared.mT) * both, 2) / 2, int(both.sum())


def _nonradiating(ops: Operators, data: Tensor) -> tuple[Tensor, float]:
    basis, modes = ops.receiver_modes
    rows = (basis * energy(modes, 1).sqrt()).to(data.dtype)
    power, samples = data.real.new_zeros(len(data)), 0
    for pattern in ops.mask[ops.mask.any(1)].unique(dim=0):
        heard = rows[pattern]
        gain, mixtures = torch.linalg.eigh(heard.mH @ heard)  # far faster than an SVD
        strong = gain > RADIATING * gain[-1]
        radiating = heard @ mixtures[:, strong] * gain[strong].rsqrt()
        views = data[:, (ops.mask == pattern).all(1)][:, :, pattern]
        power += energy(views - views @ radiating.conj() @ radiating.T, 2)
        samples += views.shape[1] * (len(radiating) - radiating.shape[1])
    return power, samples
