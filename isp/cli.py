"""What the commands share: Hydra, quick checks of the options, and short error messages.

Nothing here imports torch, so `--help` and a mistyped option are answered at once.
"""

import os
import re
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, InstantiationException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from isp import checks

PACKAGE = Path(__file__).resolve().parent
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
PATH_OPTION = re.compile(r"(output|data_dir|input|checkpoint|.*\.folder|.*\.path)=([^'\"\[].*)")
GEOMETRY_FILE = re.compile(r"geometry=([^,]*\.\w+)")


def _each(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, values: [check(name, value) for value in checks.listed(values) or [values]]


RULES: dict[str, Callable[[str, Any], Any]] = {
    "snr": lambda name, value: checks.interval(name, _each(checks.snr)(name, value)),
    "test_snr": lambda name, value: value == "auto" or _each(checks.snr)(name, value),
    "seed": partial(checks.integer, low=0, high=2**32 - 1),
    "noise_seed": partial(checks.integer, low=0),
    "augment": checks.flag,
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
    "trainer.epochs": checks.integer,
    "trainer.devices": checks.integer,
    "trainer.num_nodes": checks.integer,
    "trainer.workers": partial(checks.integer, low=0),
    "trainer.preload": checks.flag,
    "trainer.compile": checks.flag,
}
NULLABLE = ("snr", "test_snr", "size", "pixels", "data.", "optimizer.clip")


def main(command: str) -> None:
    """Run `command` with conf/<command>.yaml, and exit."""
    debugging = os.environ.get("HYDRA_FULL_ERROR") == "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and prints no traceback of its own
    os.environ["ISP_LAUNCH"] = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.argv[1:] = _spelled_for_hydra(command, sys.argv[1:])
    try:
        hydra.main(str(CONF), command, version_base="1.3")(_job)()
    except (ValueError, OSError, MemoryError, HydraException, OmegaConfBaseException) as error:
        if debugging:
            raise
        sys.exit(f"error: {_cause(error)}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _job(config: DictConfig) -> None:
    if missing := OmegaConf.missing_keys(config):
        raise ValueError(f"give {' and '.join(f'{key}=...' for key in sorted(missing))}")
    for name, check in RULES.items():
        value = OmegaConf.select(config, name, default=...)
        if value is not ... and (value is not None or not name.startswith(NULLABLE)):
            check(name, value)
    import_module(f"isp.jobs.{HydraConfig.get().job.config_name}").run(config)


def _spelled_for_hydra(command: str, arguments: list[str]) -> list[str]:
    """Quote paths, which Hydra's grammar rejects for an accent or a bracket; expand shorthands."""
    sweep = bool({"-m", "--multirun"} & set(arguments))

    def quoted(path: str) -> str:
        text = os.path.expanduser(path)  # noqa: PTH111, as Path would also drop a trailing slash
        return path if path == "null" else "'" + re.sub(r"(\\*)'", r"\1\1\\'", text) + "'"

    spelled = []
    for argument in arguments:
        if match := GEOMETRY_FILE.fullmatch(argument):
            own_option = command == "invert"
            spelled += [] if own_option else ["geometry=file"]
            spelled.append(f"geometry{'' if own_option else '.path'}={quoted(match[1])}")
        elif match := PATH_OPTION.fullmatch(argument):
            paths = match[2].split(",") if sweep else [match[2]]
            spelled.append(f"{match[1]}={','.join(map(quoted, paths))}")
        else:
            spelled.append(re.sub("^method=", "solver=", argument))
    return spelled


def _cause(error: BaseException) -> str:
    if isinstance(error, InstantiationException) and isinstance(error.__cause__, ValueError):
        return str(error.__cause__)
    if typo := re.match(r"Could not override '(.*?)'\.\s+(To append|No match)", str(error)):
        return f"there is no option {typo[1]}; --help lists them"
    return str(error).split("\nConfig search path")[0].strip() or type(error).__name__
