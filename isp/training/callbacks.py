"""The callbacks of every run. Each has one job, and `conf/callbacks/` adds Lightning's own."""

import math
import time
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch
from tqdm.auto import tqdm

from isp.physics.noise import seed_of

type History = list[dict[str, float]]
CHECK_EVERY = 20  # steps between looks at the loss, each of which waits for the device


class Reseed(pl.Callback):
    """Seeds torch at each epoch, so that a user's dropout is the same after a resume."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        torch.manual_seed(seed_of(self.seed, trainer.global_step))


class EpochMeans(pl.Callback):
    """Logs the mean of each term of the loss, once an epoch.

    Lightning's own averaging takes a millisecond a step, which on a GPU is much of the step.
    """

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.sums: dict[str, torch.Tensor] = {}
        self.steps = 0

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, *_: Any) -> None:
        self.sums = {name: self.sums.get(name, 0) + value for name, value in outputs.items()}
        self.steps += 1

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        means = {f"train/{name}": total / self.steps for name, total in self.sums.items()}
        module.log_dict(means, logger=False, sync_dist=True)


class RequireFinite(pl.Callback):
    """Ends a run whose loss is not finite, before anything is saved."""

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if batch_idx % CHECK_EVERY == 0:
            self._require(trainer, outputs["loss"])

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        for name in ("train/loss", "val/mse", "val/loss"):
            self._require(trainer, trainer.callback_metrics.get(name, 0))

    def _require(self, trainer: pl.Trainer, loss: Any) -> None:
        if not math.isfinite(loss):
            raise ValueError(
                f"the loss turned NaN or infinite by step {trainer.global_step}: "
                "lower the learning rate, or set optimizer.clip"
            )


class Progress(pl.Callback):
    """One bar for the whole run, with the last validation score."""

    bar: tqdm | None = None

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.bar = tqdm(
            desc="Training",
            total=trainer.estimated_stepping_batches,
            initial=trainer.global_step,
            unit="step",
            mininterval=1,
            disable=not trainer.is_global_zero,
        )

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        assert self.bar is not None
        self.bar.update(trainer.global_step - self.bar.n)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        assert self.bar is not None
        scores = {k: float(v) for k, v in trainer.callback_metrics.items() if k.startswith("val/")}
        self.bar.set_postfix({"epoch": trainer.current_epoch + 1} | scores, refresh=False)

    def on_train_end(self, *_: Any) -> None:
        if self.bar is not None:
            self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()


class Record(pl.Callback):
    """What each epoch logged, and how long the run took, before a resume too.

    Attributes:
        history: one row an epoch. The loggers receive each row, and `on_epoch` all so far.
        waiting, working: seconds spent between steps, and in them.
    """

    def __init__(self, on_epoch: Callable[[History], None] = lambda history: None) -> None:
        self.on_epoch = on_epoch
        self.history: History = []
        self.waiting = self.working = 0.0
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

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        rate = trainer.optimizers[0].param_groups[0]["lr"]
        self.row = {"epoch": len(self.history) + 1, "train/lr": rate}
        self.validated, self.mark = False, time.perf_counter()

    def on_train_batch_start(self, *_: Any) -> None:
        self.waiting += self._lap()

    def on_train_batch_end(self, *_: Any) -> None:
        self.working += self._lap()

    def on_validation_end(self, *_: Any) -> None:
        self.validated = True  # Lightning can be told to validate less often

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        logged = trainer.callback_metrics
        for name in sorted(logged, key=lambda name: not name.startswith("train/")):
            if self.validated or not name.startswith("val/"):
                self.row[name] = float(logged[name])
        self.history.append(self.row)
        if trainer.is_global_zero:
            for logger in trainer.loggers:
                logger.log_metrics(self.row, trainer.global_step)
            self.on_epoch(self.history)

    def _lap(self) -> float:
        start, self.mark = self.mark, time.perf_counter()
        return self.mark - start
