"""The record of a run: curves, progress, and the checkpoint that it resumes from."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import Tensor
from tqdm.auto import tqdm

from isp.data.checkpoints import read_checkpoint, write_checkpoint
from isp.physics.noise import seed_of

CHECK_EVERY = 20  # steps between looks at the loss, each of which waits for the device
SAVE_EVERY = 5.0  # seconds; the checkpoint of a shorter epoch is skipped


class SafeCheckpointIO(TorchCheckpointIO):
    """Writes atomically. Reads weights only, and only those of a run with this `header`."""

    def __init__(self, header: dict[str, Any]) -> None:
        self.header = header

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        try:
            checkpoint = read_checkpoint(Path(path))
            ours = all(checkpoint.get(k, value) == value for k, value in self.header.items())
            if not ours or "optimizer_states" not in checkpoint:
                raise ValueError(f"{path} is not this run's own")
        except ValueError as error:
            raise ValueError(f"{error}. Delete it to train from the start") from error
        return checkpoint


class Record(pl.Callback):
    """Averages each term of the loss over an epoch, and saves `checkpoint` at its end.

    A loss that is not finite ends the run before anything is saved.

    Attributes:
        history: one row an epoch; `on_epoch` receives it after each.
        waiting, working: seconds spent between steps, and in them, before a resume too.
    """

    def __init__(
        self,
        checkpoint: Path,
        seed: int,
        on_epoch: Callable[[list[dict[str, float]]], None] = lambda history: None,
    ) -> None:
        self.checkpoint, self.seed, self.on_epoch = checkpoint, seed, on_epoch
        self.history: list[dict[str, float]] = []
        self.waiting = self.working = self.saved = 0.0
        self.started = time.perf_counter()

    @property
    def timing(self) -> dict[str, float]:
        seconds = time.perf_counter() - self.started
        return {"seconds": seconds, "in_steps": self.working, "waiting_for_data": self.waiting}

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, **self.timing}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
        self.started -= state_dict.get("seconds", 0.0)
        self.working = state_dict.get("in_steps", 0.0)
        self.waiting = state_dict.get("waiting_for_data", 0.0)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.bar = tqdm(
            desc="Training",
            total=trainer.estimated_stepping_batches,
            initial=trainer.global_step,
            unit="step",
            mininterval=1,
            disable=not trainer.is_global_zero,
        )

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        torch.manual_seed(seed_of(self.seed, trainer.global_step))  # for a user's dropout
        self.sums: dict[str, Tensor] = {}
        self.errors: list[Tensor] = []
        self.rate = trainer.optimizers[0].param_groups[0]["lr"]
        self.mark = time.perf_counter()

    def on_train_batch_start(self, *_: Any) -> None:
        self.waiting += self._lap()

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.sums = {name: self.sums.get(name, 0) + value for name, value in outputs.items()}
        if batch_idx % CHECK_EVERY == 0:
            self._require_finite(trainer, float(self.sums["loss"]))
        self.bar.update()
        self.working += self._lap()

    def on_validation_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        self.errors.append(outputs)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        row: dict[str, float] = {"epoch": len(self.history) + 1, "train/lr": self.rate}
        for name, total in self.sums.items():
            mean = trainer.strategy.reduce(total / trainer.num_training_batches)
            row[f"train/{name}"] = float(mean)
        if self.errors:  # Lightning can be told to validate less often
            row["val/mse"] = float(torch.cat(self.errors).mean())
            self.bar.set_postfix(epoch=row["epoch"], val_mse=row["val/mse"], refresh=False)
        self._require_finite(trainer, row["train/loss"] + row.get("val/mse", 0))
        self.history.append(row)
        due = time.perf_counter() - self.saved > SAVE_EVERY or row["epoch"] == trainer.max_epochs
        if trainer.strategy.broadcast(due):
            trainer.save_checkpoint(self.checkpoint, weights_only=False)
            self.saved = time.perf_counter()
        if trainer.is_global_zero:
            self.on_epoch(self.history)

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    def _lap(self) -> float:
        start, self.mark = self.mark, time.perf_counter()
        return self.mark - start

    def _require_finite(self, trainer: pl.Trainer, loss: float) -> None:
        if not math.isfinite(loss):
            raise ValueError(
                f"the loss turned NaN or infinite by step {trainer.global_step}: "
                "lower the learning rate, or set optimizer.clip"
            )
