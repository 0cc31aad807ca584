"""The commands' options: their defaults, and the checks that need no torch."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from omegaconf import DictConfig, Node, OmegaConf

from isp import checks

PACKAGE = Path(__file__).resolve().parent
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"


def _default(target: str, *, _node_: Node) -> Any:
    """`name: ${default:CLASS}` is the default of that class's argument, which so has one home."""
    value = inspect.signature(resolve_name(target)).parameters[str(_node_._key())].default
    return list(value) if isinstance(value, tuple) else value


OmegaConf.register_new_resolver("default", _default, replace=True)


def _each(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, values: [check(name, value) for value in checks.listed(values) or [values]]


def _ends(name: str, value: Any) -> None:
    if len(checks.listed(value)) < 2 or isinstance(value, DictConfig):
        example = "[-0.05,0,0.05,0], in metres" if name == "cut" else "[1,80]"
        raise ValueError(f"{name} must be a list such as {example}; got {value!r}")


def _region(name: str, value: Any) -> None:
    if isinstance(value, str) and re.fullmatch(r"[\d.]+ ?[cm]?m", value):
        raise ValueError(f"give {name}'s radius in metres, without a unit; got {value}")
    if isinstance(value, int | float):
        checks.positive(f"{name}'s radius", value)


RULES: dict[str, Callable[[str, Any], Any]] = {
    "output": checks.text,
    "data_dir": checks.text,
    "input": checks.text,
    "checkpoint": checks.text,
    "init": checks.text,
    **dict.fromkeys(("empty", "reference", "cylinder", "pairing", "known"), checks.text),
    **dict.fromkeys(("self_terms", "phaseless", "mat"), checks.flag),
    **dict.fromkeys(("cut", "bounds"), _ends),
    "region": _region,
    "cylinder_radius": checks.positive,
    "cylinder_eps_r": _each(checks.complex_number),
    "snr": lambda name, value: checks.interval(name, _each(checks.snr)(name, value)),
    "test_snr": lambda name, value: value == "auto" or _each(checks.snr)(name, value),
    "seed": partial(checks.integer, low=0, high=2**32 - 1),
    "noise_seed": partial(checks.integer, low=0),
    "augment": checks.flag,
    "verdict": checks.flag,
    "batch_size": checks.integer,
    "size": checks.positive,
    "pixels": checks.integer,
    "parts": checks.integer,
    "part": partial(checks.integer, low=0),
    "data.train": checks.integer,
    "data.val": checks.integer,
    "data.test": checks.integer,
    "optimizer.method.lr": checks.positive,
    "optimizer.clip": checks.positive,
    "callbacks.early_stopping.patience": partial(checks.integer, low=0),
    "trainer.epochs": checks.integer,
    "trainer.devices": checks.integer,
    "trainer.num_nodes": checks.integer,
    "trainer.workers": partial(checks.integer, low=0),
    "trainer.precision": partial(checks.choice, options=("32-true", "bf16-mixed", "auto")),
    "trainer.preload": checks.flag,
    "trainer.compile": checks.flag,
}
NULLABLE = (
    *("checkpoint", "init", "snr", "test_snr", "size", "pixels", "data.", "optimizer.clip"),
    *("empty", "reference", "cylinder", "pairing", "known", "self_terms", "phaseless"),
    *("cut", "bounds", "region"),
)


def check(command: str, config: DictConfig) -> None:
    """Refuse an option that is missing, that nothing reads, or whose value cannot be right."""
    raw: Any = OmegaConf.to_container(config)
    if missing := [name for name, value in flattened(raw).items() if value == "???"]:
        raise ValueError(f"give {' and '.join(f'{name}=...' for name in sorted(missing))}")
    for name in _unread(command, raw):
        hint = "; to start from a checkpoint, give init=FILE" * (name == "checkpoint")
        raise ValueError(f"isp.{command} reads no option {name}{hint}. --help lists its options")
    for name, rule in RULES.items():
        value = OmegaConf.select(config, name, default=...)
        if value is not ... and (value is not None or not name.startswith(NULLABLE)):
            rule(name, value)


def flattened(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one, with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flattened(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _unread(command: str, config: dict[str, Any]) -> Iterator[str]:
    """Keys with a value that neither the command nor an interpolation reads.

    A class named by `_target_` refuses unknown arguments itself, as Lightning's Trainer does.
    """
    top = _load("common") | _load(command)
    groups = [group for entry in top["defaults"] if isinstance(entry, dict) for group in entry]
    simulated = "scenes" in _section(config, "data")
    to_wandb = _section(config, "logger").get("wandb")
    known = {
        "": [*top, *groups],
        "geometry": ["path"],
        "data": [*_load("data/base"), "scenes"]
        if simulated
        else _load("data/measurements")["data"],
        "optimizer": _load("optimizer/adamw"),
        "logger": [*_load("logger/wandb" if to_wandb else "logger/local"), "by"],
    }
    paths = re.findall(r"\$\{(?:oc\.select:)?([\w.]+)(?![\w.:])", str(config))
    referenced = {key for path in paths for key in path.split(".")}
    for name, keys in known.items():
        section = _section(config, name) if name else config
        for key, value in {} if "_target_" in section else section.items():
            if key not in {*keys, *referenced} and value is not None:
                yield f"{name}.{key}".lstrip(".")


def _section(config: dict[str, Any], name: str) -> dict[str, Any]:
    section = config.get(name)
    return section if isinstance(section, dict) else {}


def _load(name: str) -> dict[str, Any]:
    return yaml.safe_load((CONF / f"{name}.yaml").read_bytes())
