"""From config to objects."""

import re
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from isp.data.scene_set import SceneSet
from isp.files import file_digest
from isp.physics.geometry import Geometry
from isp.solvers import Auto, Learned, Solver
from isp.solvers.learned import SHIPPED


def plain(node: DictConfig) -> dict[str, Any]:
    return OmegaConf.to_container(node, resolve=True)  # type: ignore[return-value]


def make(node: DictConfig) -> Any:
    """The object that a config's `_target_` describes, given plain lists and dictionaries."""
    try:
        return instantiate(node, _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, ValueError | OSError):
            raise cause from cause.__cause__
        option = str(error).rpartition("full_key: ")[2]
        raise ValueError(f"cannot build {option}: {' '.join(str(cause).splitlines())}") from cause


def device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    cuda = re.fullmatch(r"cuda(?::(\d+))?", str(name))
    if name != "cpu" and not (cuda and int(cuda[1] or 0) < torch.cuda.device_count()):
        raise ValueError(
            f"device must be auto, cpu or one of {torch.cuda.device_count()} CUDA devices; "
            f"got {name!r}"
        )
    return torch.device(name)


def scene_set(config: DictConfig, geometry: Geometry, split: str) -> SceneSet:
    data, training = config.data, split == "train"
    family, count = make(data.scenes), data[split]
    if hasattr(family, "count"):
        available = family.count(split)
        if not available or (count or 0) > available:
            raise ValueError(f"data={data.name} has {available} {split} scenes")
        count = count or available
    return SceneSet(
        Path(config.data_dir),
        data.name,
        geometry,
        family,
        split,
        count,
        data.seed,
        data.oversample,
        data.fine_share if training else 0.0,
        data.volume_fields if training else (),
    )


def solver(config: DictConfig, geometry: Geometry) -> tuple[str, Solver, dict[str, str]]:
    """The name of the solver that will run, that solver, and a hash of any weights it uses."""
    name, chosen = HydraConfig.get().runtime.choices["solver"], make(config.solver)
    if isinstance(chosen, Auto):
        chosen = chosen.choose(geometry)
        name = "hybrid" if isinstance(chosen, Learned) else "gauss_newton"
    if isinstance(chosen, Learned):
        return name, chosen, {"the checkpoint": file_digest(chosen.checkpoint or SHIPPED)}
    if config.checkpoint is not None:
        raise ValueError(f"solver={name} uses no checkpoint: give solver=network or solver=hybrid")
    return name, chosen, {}
