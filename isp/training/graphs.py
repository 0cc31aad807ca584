"""A training step as CUDA graphs, as launching its kernels takes longer than running them."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from torch import Tensor, nn

from isp import losses
from isp.losses import Batch, Loss
from isp.models import BackPropagation, Network, ResidualUNet, SourceImages, UNet
from isp.training.callbacks import EpochMeans, Progress, Record, RequireFinite, Reseed
from isp.training.optimizers import Muon
from isp.training.resume import SaveLast

# A graph repeats the kernels of one call, on the same memory. These parts launch the same ones
# whatever the values, and leave the network in place. Another's class, even a subclass, may not.
STEADY = {
    *(UNet, ResidualUNet, BackPropagation, SourceImages),
    *(losses.ContrastLoss, losses.RootLoss, losses.CurrentLoss, losses.FieldLoss),
    *(torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, Muon),
    *(EpochMeans, Progress, Record, RequireFinite, Reseed, SaveLast),
    *(EarlyStopping, ModelCheckpoint),
}


def is_steady(trainer: Trainer, network: Network, loss: object, optimizer: object) -> bool:
    """Whether graphs would train as plain steps do."""
    parts = network.model, network.input, loss, optimizer, *trainer.callbacks  # type: ignore[attr-defined]
    # A graph holds no exchange between processes, and overwrites the gradient that it gave.
    alone = trainer.world_size == 1 and trainer.accumulate_grad_batches == 1
    return alone and {type(part) for part in parts} <= STEADY


class _Bound(nn.Module):
    """A function of tensors, whose gradient also goes to the parameters of `owner`."""

    def __init__(self, function: Callable[..., Any], owner: nn.Module | None = None) -> None:
        super().__init__()
        self.forward, self.owner = function, owner


class Graphs:
    """The network and the loss, with their gradients, for batches of the shape of `batch`.

    Each call overwrites the last one's results.
    """

    def __init__(
        self, network: Network, loss: Callable[[Tensor, Batch], Loss], batch: Batch
    ) -> None:
        def score(chi_hat: Tensor, arrays: dict[str, Tensor]) -> Loss:
            objective, terms = loss(chi_hat, Batch(batch.physics, **arrays))
            return Loss(objective, {name: term.detach() for name, term in terms.items()})

        # Capture makes those nodes on a stream of its own, which autograd then waits for.
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
        statistics = {buffer: buffer.clone() for buffer in network.buffers()}
        arrays = {name: values.clone() for name, values in _arrays(batch).items()}
        parts: Any = _Bound(partial(network, physics=batch.physics), network), score
        examples: Any = (batch.e_sca_mea.clone(),), (batch.chi.clone().requires_grad_(), arrays)
        graphs: Any = torch.cuda.make_graphed_callables(parts, examples)
        self.network, self._score = graphs
        for buffer, before in statistics.items():  # the trial calls moved the batch norms' means
            buffer.copy_(before)

    def loss(self, chi_hat: Tensor, batch: Batch) -> Loss:
        return self._score(chi_hat, _arrays(batch))


def _arrays(batch: Batch) -> dict[str, Tensor]:
    return {name: values for name, values in vars(batch).items() if isinstance(values, Tensor)}
