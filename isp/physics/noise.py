"""Measurement noise: adding it, and estimating it from the data alone."""

import numpy as np
import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import Array, as_complex, check_shape, divide, energy, like
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators

MIN_REDUNDANCY = 30  # independent noise samples that make an estimate


def seed_of(*parts: int) -> int:
    """One seed from several, such as (seed, epoch, sample)."""
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1, np.uint64)[0] >> 1)


def noisy(field: Tensor, snr: float | None, seed: int, mask: Tensor | None = None) -> Tensor:
    """One scene's field plus circular Gaussian noise of power mean |field|^2 10^(-snr/10).

    The mean, and the noise, cover only the entries in `mask`.
    """
    if snr is None:
        return field
    generator = torch.Generator(field.device).manual_seed(seed)
    noise = torch.randn(field.shape, dtype=field.dtype, device=field.device, generator=generator)
    if mask is None:
        rms = torch.view_as_real(field).norm() / field.numel() ** 0.5
        return noise.mul_(rms * 10 ** (-snr / 20)).add_(field)
    rms = (field * mask).to(torch.complex128).norm() / mask.sum().sqrt()
    return (field + noise * rms * 10 ** (-snr / 20)) * mask


def add_noise(geometry: Geometry, e_sca_mea: Array, snr: float | None, seed: int = 0) -> Array:
    """Measurements (..., S, R) with noise at `snr` dB, set by each scene's own power.

    Scene n's noise depends only on (seed, n). Each frequency counts as a scene of its own.
    """
    snr, seed = checks.snr("snr", snr), checks.integer("seed", seed, 0)
    clean = as_complex("e_sca_mea", e_sca_mea)
    check_shape("e_sca_mea", clean, geometry.data_shape)
    masks = torch.tensor(geometry.mask).expand(clean.shape).reshape(-1, *clean.shape[-2:])
    scenes = enumerate(zip(clean.cpu().reshape(masks.shape), masks, strict=True))
    result = [noisy(scene, snr, seed_of(seed, index), mask) for index, (scene, mask) in scenes]
    return like(torch.stack(result).reshape(clean.shape).to(clean.device), e_sca_mea)


def estimate_noise(ops: Operators, e_sca_mea: Tensor) -> Tensor:
    """||noise|| / ||data|| of measurements (B, S, R); NaN if the set-up has no redundancy.

    Two parts of the data can hold no signal. Where antennas both send and receive, reciprocity
    makes E_sca_mea symmetric. And the receivers may outnumber the modes that the domain radiates.
    """
    data = e_sca_mea.to(torch.complex128)
    power, samples = _nonreciprocal(ops, data)
    if samples < MIN_REDUNDANCY:
        power, samples = _nonradiating(ops, data)
    if samples < MIN_REDUNDANCY:
        return torch.full_like(power, torch.nan).float()
    return divide(power / samples * ops.mask.sum(), energy(data, 2)).sqrt().float()


def _nonreciprocal(ops: Operators, data: Tensor) -> tuple[Tensor, float]:
    geometry = ops.geometry
    if geometry.sources is None:
        return data.real.new_zeros(len(data)), 0
    distance = np.linalg.norm(geometry.sources[:, None] - geometry.receivers, axis=-1)
    sources, receivers = np.nonzero(distance < 1e-5 * geometry.size)
    mask = ops.mask[sources][:, receivers]
    both = (mask & mask.T).triu(1)
    shared = data[:, sources][:, :, receivers]
    return energy((shared - shared.mT) * both, 2) / 2, int(both.sum())


def _nonradiating(ops: Operators, data: Tensor) -> tuple[Tensor, float]:
    basis, modes = ops.receiver_modes
    rows = (basis * energy(modes, 2).sqrt()).to(data.dtype)
    power, samples = data.real.new_zeros(len(data)), 0
    for pattern in ops.mask.unique(dim=0):
        if pattern.any():
            left, strength, _ = torch.linalg.svd(rows[pattern], full_matrices=False)
            radiating = left[:, strength > 3e-3 * strength[0]]
            views = data[:, (ops.mask == pattern).all(1)][:, :, pattern]
            power += energy(views - views @ radiating.conj() @ radiating.T, 2)
            samples += views.shape[1] * (len(radiating) - radiating.shape[1])
    return power, samples
