"""Optimisers and learning-rate schedules beyond torch's own."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from isp import checks


def halving(optimizer: Optimizer, steps: int, epochs: int, every: int = 20) -> LambdaLR:
    """The paper's schedule: half the rate after each `every` epochs."""
    checks.integer("every", every)
    return LambdaLR(optimizer, lambda step: 0.5 ** (step * epochs // steps // every))


def warmup_decay(optimizer: Optimizer, steps: int, epochs: int, warmup: float = 0.03) -> LambdaLR:
    """A linear rise over the share `warmup` of all steps, then a linear fall to zero."""
    checks.number("warmup", warmup, 0, 1)
    return LambdaLR(
        optimizer, lambda step: min((step + 1) / (warmup * steps + 1), 1 - step / steps)
    )


def _like(kernel: Tensor, values: Tensor) -> Tensor:
    """`values` with their axes in the order of the kernel's memory."""
    return values if kernel.is_contiguous() else values.permute(0, 2, 3, 1)


class Muon(torch.optim.AdamW):
    """Muon for convolution kernels, and AdamW for biases and norms.

    Muon steps along the momentum with its singular values made equal. torch's own takes only
    matrices, so each kernel is given to it as one, with a row an output channel, sharing memory.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.1) -> None:
        params = list(params)
        self.kernels = [p for p in params if p.ndim == 4]
        super().__init__([p for p in params if p.ndim != 4], lr, (0.9, 0.98), weight_decay=0.0)
        self.matrices = [_like(p, p.detach()).view(len(p), -1) for p in self.kernels]
        self.muon = torch.optim.Muon(
            self.matrices, lr, weight_decay, momentum=0.9, adjust_lr_fn="match_rms_adamw"
        )

    def step(self, closure: Callable[[], float] | None = None) -> Any:  # type: ignore[override]
        loss = super().step(closure)
        for matrix, kernel in zip(self.matrices, self.kernels, strict=True):
            if kernel.grad is not None:
                matrix.grad = _like(kernel, kernel.grad).flatten(1)
        self.muon.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        self.muon.step()
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        for kernel in self.kernels:
            kernel.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "muon": self.muon.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.muon.load_state_dict(state_dict["muon"])
