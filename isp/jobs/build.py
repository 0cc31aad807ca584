"""From config to objects."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate
from omegaconf import DictConfig, OmegaConf

from isp.data.measurement_set import MeasurementSet, read_folder
from isp.data.readers.containers import YAML_SUFFIXES
from isp.data.scene_set import SceneSet
from isp.jobs.launch import given
from isp.physics.geometry import Geometry

# Arguments of `read_measurement` that options of the same name set.
READING = (
    "size",
    "pixels",
    "frequencies",
    "variables",
    "axes",
    "time_convention",
    "length_unit",
    "frequency_unit",
    "scene",
    *("polarisation", "pairing", "region", "self_terms", "phaseless"),
    *("empty", "reference", "cylinder", "cylinder_radius", "cylinder_eps_r"),
)
FOLDER_ARGUMENTS = ("dirpath", "save_dir")  # where Lightning's callbacks and loggers write


def plain(node: DictConfig) -> dict[str, Any]:
    return OmegaConf.to_container(node, resolve=True)  # type: ignore[return-value]


def make(node: DictConfig, **more: Any) -> Any:
    """The object that a config's `_target_` describes, given plain lists and dictionaries."""
    try:
        return instantiate(node, _convert_="all", **more)
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, ValueError | OSError):
            raise cause from cause.__cause__
        option = str(error).rpartition("full_key: ")[2]
        raise ValueError(f"cannot build {option}: {' '.join(str(cause).splitlines())}") from cause


def make_in(folder: Path, name: str, node: Any) -> Any:
    """A callback or logger, which writes to the job's `folder` unless its config says where."""
    if not isinstance(node, DictConfig) or "_target_" not in node:
        raise ValueError(f"{name} must name its class under _target_, got {node}")
    try:
        takes = inspect.signature(get_object(node._target_)).parameters
    except ImportError as error:
        raise ValueError(f"cannot build {name}: {' '.join(str(error).splitlines())}") from error
    unset = [key for key in FOLDER_ARGUMENTS if key in takes and node.get(key) is None]
    return make(node, **dict.fromkeys(unset, str(folder)))


def sets(
    config: DictConfig, splits: Sequence[str], geometry: Geometry | None = None
) -> list[SceneSet | MeasurementSet]:
    """Those splits of the config's data. `geometry` stands unless the command line gives one."""
    if given("geometry"):
        geometry = None
    if "scenes" in config.data:
        geometry = geometry or make(config.geometry)
        return [scene_set(config, geometry, split) for split in splits]
    found = read_folder(config.data.folder, config.data.pattern, **_reading(config, geometry))
    return [replace(found[s], e_sca_mea=found[s].e_sca_mea[: config.data[s]]) for s in splits]


def _reading(config: DictConfig, geometry: Geometry | None) -> dict[str, Any]:
    """How to read a folder of measurements. Without a geometry, the files state their own."""
    options: dict[str, Any] = {"geometry": geometry}
    if Path(config.geometry.get("path", "")).suffix.lower() in YAML_SUFFIXES:
        options = {"geometry": config.geometry.path} | reading(config.geometry)
    elif "geometry" in given("geometry"):
        options = {"geometry": make(config.geometry)}
    elif amended := given("geometry"):
        raise ValueError(
            f"{min(amended)} would change the paper's geometry, not that of your files. Give "
            "data.size, data.pixels or data.frequencies, or choose one with geometry=FILE"
        )
    return options | reading(config.data)


def reading(node: DictConfig) -> dict[str, Any]:
    """The options of `read_measurement` that a config sets."""
    return {
        key: value for key, value in plain(node).items() if key in READING and value is not None
    }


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
