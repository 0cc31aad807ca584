"""How much each measurement counts in a least-squares fit."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from isp.physics.jacobian import Block, Jacobian
from isp.physics.noise import beyond_noise
from isp.solvers.base import Problem

MISFIT_FLOOR = 0.002  # no model is trusted further than this
ERROR_SAMPLES = 150  # independent values in a frequency's model error, which is smooth


def inverse_deviations(scene: Problem, misfit: Tensor) -> Tensor:
    """1 / (the standard deviation of one measurement's error) at each frequency, (F,).

    What noise does not explain of the `misfit` (F,) counts for more. This is what sets the
    regularisation: strong while the fit is poor, then as the noise asks.
    """
    physics, noise = scene.physics, scene.noise.nan_to_num()
    count = physics.ops.mask.sum((-2, -1))
    unexplained = beyond_noise(misfit, noise) ** 2 + MISFIT_FLOOR**2
    variance = noise.minimum(misfit) ** 2 / count + unexplained / count.clamp(max=ERROR_SAMPLES)
    size = physics.norm(scene.data)
    return (variance.rsqrt() / torch.where(size > 0, size, 1)).float()


def whitened(jacobian: Jacobian) -> tuple[Jacobian, Callable[[Tensor], Tensor]]:
    """W A, and W to apply to a residual. Every pair must be measured.

    W turns down the mixtures of sources, and of receivers, whose fields are strongest in the
    cells. Those excite the object's resonances, where the linearisation fails first.
    """
    blocks, mixtures = [], []
    for block in jacobian.blocks:
        left, right = _whitening(block.u), _whitening(block.modes)
        weights = block.weights[:, : len(right)]
        blocks.append(Block(left @ block.u, right @ block.modes, None, weights, block.field))
        mixtures.append((left, right if block.basis is None else right @ block.basis.mH))

    def whiten(residual: Tensor) -> Tensor:
        parts = zip(mixtures, jacobian.ops.split(residual), strict=True)
        return jacobian.ops.join([left @ part @ right.T for (left, right), part in parts])

    return replace(jacobian, blocks=blocks), whiten


def _whitening(fields: Tensor) -> Tensor:
    """(I + Gram / its median eigenvalue)^(-1/2), for fields (count, n)."""
    power, mixtures = torch.linalg.eigh(fields @ fields.mH)
    typical = power[len(power) // 2].clamp(min=power[-1] / 100)
    return mixtures * (1 + power / typical).rsqrt() @ mixtures.mH
