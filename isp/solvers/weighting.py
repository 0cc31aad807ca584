"""How much each measurement counts in a least-squares fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from isp.physics.detector import Detector
from isp.physics.jacobian import Jacobian
from isp.physics.material import Dispersion
from isp.physics.noise import beyond_noise
from isp.physics.operators import Operators
from isp.solvers.base import Problem

MISFIT_FLOOR = 0.002  # no model is trusted further than this
ERROR_SAMPLES = 150  # independent values in a frequency's model error, which is smooth
# While a law of dispersion is fitted, no frequency's error counts as under this share of others'.
# One that was would pin a mixture of the map and the law, and so stall them both.
SHARED = 0.7


def inverse_deviations(scene: Problem, misfit: Tensor) -> Tensor:
    """1 / (the standard deviation of one measurement's error) at each frequency, (F,).

    What noise does not explain of the `misfit` (F,) counts for more. This is what sets the
    regularisation: strong while the fit is poor, then as the noise asks.
    """
    physics, noise = scene.physics, scene.noise.nan_to_num()
    count = physics.ops.mask.sum((-2, -1))
    left = beyond_noise(misfit, noise)
    if isinstance(physics.material, Dispersion):
        left = left.maximum(SHARED * left.quantile(0.75))
    unexplained = left**2 + MISFIT_FLOOR**2
    variance = noise.minimum(misfit) ** 2 / count + unexplained / count.clamp(max=ERROR_SAMPLES)
    size = physics.norm(scene.data)
    return (variance.rsqrt() / torch.where(size > 0, size, 1)).float()


def whitened(jacobian: Jacobian) -> tuple[Jacobian, Callable[[Tensor], Tensor]]:
    """W A, and W to apply to a residual.

    W turns down the mixtures of sources, and of receivers, whose fields are strongest in the
    cells. Those excite the object's resonances, where the linearisation fails first, and they
    would set the length of a gradient step, so that detail converges slowly.
    """
    mixtures, sensitivity = {}, []
    for ops, block in zip(jacobian.ops, jacobian.blocks, strict=True):
        left, right = _whitening(block.u), _whitening(block.modes)
        mixed = replace(block, u=left @ block.u, modes=right @ block.modes)
        sensitivity.append(mixed.sensitivity())
        mixtures[ops] = left, (right if block.basis is None else right @ block.basis.mH).T
    detector = _Mixed(mixtures, jacobian.detector)

    def whiten(residual: Tensor) -> Tensor:
        return jacobian.ops.join(
            [detector.mixed(part, ops) for ops, part in jacobian.ops.zip(residual)]
        )

    return replace(
        jacobian, detector=detector, diagonal=jacobian.image(torch.stack(sensitivity).sum(0))
    ), whiten


@dataclass(frozen=True, eq=False)
class _Mixed(Detector):
    """Another detector's changes, times a matrix on either side."""

    mixtures: dict[Operators, tuple[Tensor, Tensor]]
    detector: Detector

    def mixed(self, data: Tensor, ops: Operators) -> Tensor:
        left, right = self.mixtures[ops]
        return left @ data @ right

    def derivative(self, change: Tensor, field: Tensor, ops: Operators) -> Tensor:
        return self.mixed(self.detector.derivative(change, field, ops), ops)

    def adjoint(self, change: Tensor, field: Tensor, ops: Operators) -> Tensor:
        left, right = self.mixtures[ops]
        return self.detector.adjoint(left.mH @ change @ right.mH, field, ops)


def _whitening(fields: Tensor) -> Tensor:
    """(I + Gram / its median eigenvalue)^(-1/2), for fields (count, n)."""
    power, mixtures = torch.linalg.eigh(fields @ fields.mH)
    typical = power[len(power) // 2].clamp(min=power[-1] / 100)
    return mixtures * (1 + power / typical).rsqrt() @ mixtures.mH
