"""Batch norm over a batch that is split between CPU processes, where torch's own cannot run."""

import torch
from pytorch_lightning.plugins import LayerSync
from torch import Tensor, nn


class _Sum(torch.autograd.Function):
    """The sum over processes, which is its own adjoint."""

    @staticmethod
    def forward(ctx: object, values: Tensor) -> Tensor:
        total = values.clone()
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: object, *gradients: Tensor) -> Tensor:
        return _Sum.forward(ctx, gradients[0].contiguous())


class SharedBatchNorm(nn.BatchNorm2d):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        assert self.running_mean is not None and self.running_var is not None and self.momentum
        count = x[:, 0].numel() * torch.distributed.get_world_size()
        mean = _Sum.apply(x.float().sum((0, 2, 3))) / count
        centred = x - mean[:, None, None]
        variance = _Sum.apply(centred.square().sum((0, 2, 3))) / count
        with torch.no_grad():
            self.get_buffer("num_batches_tracked").add_(1)
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
        gain = self.weight * (variance + self.eps).rsqrt()
        return centred * gain[:, None, None] + self.bias[:, None, None]


class CpuBatchNormSync(LayerSync):
    def apply(self, model: nn.Module) -> nn.Module:
        return _recast(model, nn.BatchNorm2d, SharedBatchNorm)

    def revert(self, model: nn.Module) -> nn.Module:
        return _recast(model, SharedBatchNorm, nn.BatchNorm2d)


def _recast(model: nn.Module, old: type, new: type) -> nn.Module:
    for module in model.modules():
        if type(module) is old:
            module.__class__ = new
    return model
