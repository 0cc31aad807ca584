"""A Lightning Trainer set up so that a run resumes exactly, and its failures are not silent."""

import logging
import signal
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from isp import devices as hardware
from isp.data.checkpoints import header, read_checkpoint, weights_of
from isp.training.callbacks import EpochMeans, Progress, Record, RequireFinite, Reseed
from isp.training.datamodule import ScatteringData
from isp.training.distributed import CpuBatchNormSync
from isp.training.module import Reconstructor
from isp.training.resume import SafeCheckpointIO, SaveLast

LAST = "last.ckpt"


def fit(trainer: pl.Trainer, module: Reconstructor, data: ScatteringData) -> None:
    """Train, from the last checkpoint in the trainer's folder if there is one.

    If a callback keeps the best checkpoint, the network ends with those weights.
    """
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    record = next(callback for callback in callbacks if isinstance(callback, Record))
    # On a resume, loader workers fetch batches before Lightning has restored its own counters.
    data.epoch = lambda: len(record.history)
    last = Path(trainer.default_root_dir) / LAST
    try:
        with hardware.memory_errors("lower batch_size"):
            trainer.fit(module, datamodule=data, ckpt_path=last if last.exists() else None)
    except SIGTERMException:  # on which Lightning would exit with 0
        raise SystemExit(128 + signal.SIGTERM) from None
    except (MisconfigurationException, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not str(error).startswith("Early stopping"):
            raise
        raise ValueError(f"trainer: {error}") from error
    kept = [c for c in callbacks if isinstance(c, ModelCheckpoint) and c.monitor]
    if kept and kept[0].best_model_path and trainer.is_global_zero:
        module.network.load_state_dict(weights_of(read_checkpoint(Path(kept[0].best_model_path))))
    if trainer.world_size > 1:
        torch.distributed.destroy_process_group()


def make_trainer(
    module: Reconstructor,
    record: Record,
    folder: Path,
    device: torch.device,
    seed: int,
    options: Mapping[str, Any],
    callbacks: Sequence[pl.Callback] = (),
    logger: Logger | None = None,
) -> pl.Trainer:
    """`options` are epochs, precision, devices and num_nodes, and any more for Lightning."""
    more = dict(options)
    epochs, precision, devices, num_nodes = map(
        more.pop, ("epochs", "precision", "devices", "num_nodes")
    )
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", ".*LeafSpec.*|Checkpoint directory .* is not empty")
    for callback in callbacks:
        if not isinstance(callback, pl.Callback):
            raise ValueError(
                f"callbacks must be of pytorch_lightning.Callback, got {callback!r:.80}"
            )
    distributed = devices * num_nodes > 1
    plugins: list[Any] = [SafeCheckpointIO(header(module.network))]
    if not distributed:  # a sweep's job under SLURM is not one task of a cluster
        plugins.append(LightningEnvironment())
    elif device.type == "cpu":
        plugins.append(CpuBatchNormSync())
    own = [RequireFinite(), record, Progress(), SaveLast(folder / LAST)]
    try:
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=_indices(device, devices),
            num_nodes=num_nodes,
            strategy="ddp" if distributed else "auto",
            sync_batchnorm=distributed and device.type != "cpu",
            precision=_fastest(device) if precision == "auto" else precision,  # type: ignore[arg-type]
            max_epochs=epochs,
            callbacks=[Reseed(seed), EpochMeans(), *callbacks, *own],
            plugins=plugins,
            logger=logger or DummyLogger(),
            enable_model_summary=False,
            enable_progress_bar=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            default_root_dir=folder,
            **more,
        )
    except (MisconfigurationException, TypeError) as error:
        raise ValueError(f"trainer: {error}") from error
    if trainer.world_size != devices * num_nodes:  # Lightning would go on with those that it finds
        raise ValueError(
            f"trainer.devices and trainer.num_nodes ask for {devices * num_nodes} processes, but "
            f"the launcher started {trainer.world_size}. Under SLURM, use srun, with "
            "--ntasks-per-node equal to trainer.devices"
        )
    return trainer


def _indices(device: torch.device, count: int) -> list[int] | int:
    """Lightning's `devices`: on GPUs, the chosen one, or the first that torch can use."""
    if device.type != "cuda":
        return count
    gpus = [device] if count == 1 else hardware.usable_gpus()[:count]
    if len(gpus) < count:
        raise ValueError(f"trainer.devices={count}, but torch can use only {len(gpus)} GPUs here")
    return [gpu.index for gpu in gpus]


def _fastest(device: torch.device) -> str:
    """bfloat16 where the hardware has it; emulated, it is far slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if native else "32-true"


def require_compiler(device: torch.device) -> None:
    """Compile a trifle, as a missing Triton or C compiler would show only in the first step."""
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))
    except Exception as error:  # torch wraps each missing piece in its own way
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"torch.compile does not work on {device} ({cause:.200}). "
            "Add trainer.compile=false to train without it"
        ) from error
