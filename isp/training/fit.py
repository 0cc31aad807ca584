"""A Lightning Trainer set up so that a run resumes exactly, and its failures are not silent."""

import logging
import signal
import warnings
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from isp.data.checkpoints import header
from isp.training.callbacks import Record, SafeCheckpointIO
from isp.training.datamodule import ScatteringData
from isp.training.distributed import CpuBatchNormSync
from isp.training.module import Reconstructor


def fit(
    module: Reconstructor,
    data: ScatteringData,
    record: Record,
    device: torch.device,
    epochs: int,
    compile: bool = False,
    **options: Any,
) -> None:
    """Train for `epochs`, from `record.checkpoint` if it exists. `options`: see `make_trainer`."""
    trainer = make_trainer(module, record, device, epochs, **options)
    if compile:
        module.network.model.compile(mode="reduce-overhead")
    # On a resume, loader workers fetch batches before Lightning has restored its own counters.
    data.epoch = lambda: len(record.history)
    resume = record.checkpoint if record.checkpoint.exists() else None
    try:
        trainer.fit(module, datamodule=data, ckpt_path=resume)
    except SIGTERMException:  # on which Lightning would exit with 0
        raise SystemExit(128 + signal.SIGTERM) from None
    except torch.OutOfMemoryError as error:
        raise ValueError(f"{device} ran out of memory: lower batch_size") from error
    if trainer.world_size > 1:
        torch.distributed.destroy_process_group()


def make_trainer(
    module: Reconstructor,
    record: Record,
    device: torch.device,
    epochs: int,
    precision: str = "32-true",
    devices: int = 1,
    num_nodes: int = 1,
    **options: Any,
) -> pl.Trainer:
    """Further `options` go to Lightning."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", ".*LeafSpec.*")
    distributed = devices * num_nodes > 1
    plugins: list[Any] = [SafeCheckpointIO(header(module.network))]
    if not distributed:  # a sweep's job under SLURM is not one task of a cluster
        plugins.append(LightningEnvironment())
    elif device.type == "cpu":
        plugins.append(CpuBatchNormSync())
    try:
        return pl.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.index is not None and not distributed else devices,
            num_nodes=num_nodes,
            strategy="ddp" if distributed else "auto",
            sync_batchnorm=distributed and device.type != "cpu",
            precision=_fastest(device) if precision == "auto" else precision,  # type: ignore[arg-type]
            max_epochs=epochs,
            callbacks=[record],
            plugins=plugins,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            default_root_dir=record.checkpoint.parent,
            **options,
        )
    except (MisconfigurationException, TypeError) as error:
        raise ValueError(f"trainer: {error}") from error


def _fastest(device: torch.device) -> str:
    """bfloat16 where the hardware has it; emulated, it is far slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if native else "32-true"
