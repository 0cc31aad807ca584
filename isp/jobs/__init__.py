"""What each command does, from its checked config to its files."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path

import torch
from omegaconf import DictConfig

from isp import devices
from isp.jobs.launch import in_sweep, local_rank, rank


def run(command: str, config: DictConfig) -> None:
    with _device(config) as device, devices.memory_errors("use fewer pixels, or another device="):
        if rank() == 0:
            print(f"Device: {devices.describe(device)}", flush=True)
        import_module(f"isp.jobs.{command}").run(config, device)


@contextmanager
def _device(config: DictConfig) -> Iterator[torch.device]:
    """Unless one is named, a sweep's jobs and DDP's processes spread over the machine's GPUs."""
    gpus = devices.usable_gpus() if config.device in ("auto", "cuda") else []
    if len(gpus) > 1 and in_sweep():
        seat = devices.least_busy(gpus, Path(config.output) / ".gpus")
    elif gpus:
        seat = nullcontext(gpus[local_rank() % len(gpus)])  # type: ignore[assignment]
    else:
        named = "cpu" if config.device == "auto" else config.device
        seat = nullcontext(devices.named(named))  # type: ignore[assignment]
    with seat as device:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        yield device
