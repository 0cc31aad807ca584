"""The checkpoint that a run resumes from."""

import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from isp.data.checkpoints import read_checkpoint, write_checkpoint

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
        for state in checkpoint.get("callbacks", {}).values():
            _follow_move(state, Path(path).resolve().parent)
        return checkpoint


def _follow_move(state: dict[str, Any], folder: Path) -> None:
    """A `ModelCheckpoint` records absolute paths, and forgets its best score if they change."""
    best = state.get("best_model_path")
    if best and (folder / Path(best).name).exists():

        def moved(path: str) -> str:
            return path and str(folder / Path(path).name)

        state.update({key: moved(path) for key, path in state.items() if key.endswith("_path")})
        kept = {moved(path): score for path, score in state["best_k_models"].items()}
        state.update(dirpath=str(folder), best_k_models=kept)


class SaveLast(Checkpoint):
    """Saves to `path` at an epoch's end, after every other callback has updated its state.

    It remembers an early stop, which Lightning does not.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.saved, self.stopped = path, -SAVE_EVERY, False

    def state_dict(self) -> dict[str, Any]:
        return {"stopped": self.stopped}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stopped = state_dict["stopped"]

    def on_fit_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        trainer.should_stop = self.stopped

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.stopped = bool(trainer.should_stop)
        last = self.stopped or trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.strategy.broadcast(last or time.perf_counter() - self.saved > SAVE_EVERY):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved = time.perf_counter()
