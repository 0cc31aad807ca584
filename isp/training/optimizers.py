"""Optimisers and learning-rate schedules beyond torch's own."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from isp import checks

# Of K. Jordan and others, "Muon: an optimizer for hidden layers in neural networks" (2024).
QUINTIC, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
ADAMW_STEP = 0.2  # the usual RMS of AdamW's step over its learning rate, which Muon's then matches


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


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought to about 1, by Newton-Schulz's iteration."""
    if len(matrix) > len(matrix.T):
        return orthogonalised(matrix.T).T
    x, (a, b, c) = matrix / matrix.norm().clamp(min=1e-7), QUINTIC
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mH
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class _Matrices(torch.optim.Muon):
    """In the matrices' own precision. torch's step uses bfloat16, which many CPUs only emulate."""

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in (matrix for matrix in group["params"] if matrix.grad is not None):
            mean = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            mean.lerp_(matrix.grad, 1 - group["momentum"])
            direction = orthogonalised(matrix.grad.lerp(mean, group["momentum"]))  # Nesterov's
            length = group["lr"] * ADAMW_STEP * max(matrix.shape) ** 0.5
            matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=length)


class Muon(torch.optim.AdamW):
    """Muon for convolution kernels, and AdamW for biases and norms.

    Muon steps along the momentum with its singular values made equal. torch's own takes only
    matrices, so each kernel is given to it as one, with a row an output channel, sharing memory.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.1) -> None:
        params = list(params)
        self.kernels = [p for p in params if p.ndim == 4]
        # As groups, which may be empty: a model need not have both kinds.
        others = [{"params": [p for p in params if p.ndim != 4]}]
        super().__init__(others, lr, (0.9, 0.98), weight_decay=0.0)
        self.matrices = [_like(p, p.detach()).view(len(p), -1) for p in self.kernels]
        self.muon = _Matrices([{"params": self.matrices}], lr, weight_decay, momentum=0.9)

    def step(self, closure: Callable[[], float] | None = None) -> Any:  # type: ignore[override]
        loss = super().step(closure)
        for matrix, kernel in zip(self.matrices, self.kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _like(kernel, kernel.grad).flatten(1)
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
