"""How this job was started."""

import os

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def given(group: str) -> set[str]:
    """The command line's keys that choose from `group`, or set one of its options."""
    keys = (option.lstrip("+~").partition("=")[0] for option in HydraConfig.get().overrides.task)
    return {key for key in keys if key.partition(".")[0] == group}


def rank() -> int:
    """Not zero in all but one process of a job, as Lightning, torchrun or SLURM started them."""
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return max(int(os.environ.get(name, 0)) for name in names)


def local_rank() -> int:
    """This process's number on its machine."""
    return int(os.environ.get("LOCAL_RANK", os.environ.get("SLURM_LOCALID", 0)))
