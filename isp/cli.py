"""What the commands share: Hydra, quick checks of the options, and short error messages.

Nothing here imports torch, so `--help` and a mistyped option are answered at once.
"""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from isp import checks

PACKAGE = Path(__file__).resolve().parent
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
PATH_OPTION = re.compile(
    r"(\+*(?:[\w.]+\.)?(?:output|name|data_dir|input|checkpoint|folder|path|(?<=\.)geometry))=([^'\"].*)"
)
GEOMETRY_FILE = re.compile(r"geometry=(.*\.\w+['\"]?)")
GRACE = 10  # seconds to tidy up after a signal


def _each(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, values: [check(name, value) for value in checks.listed(values) or [values]]


RULES: dict[str, Callable[[str, Any], Any]] = {
    "output": checks.text,
    "data_dir": checks.text,
    "input": checks.text,
    "checkpoint": checks.text,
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
    "trainer.precision": partial(checks.choice, options=("32-true", "bf16-mixed", "auto")),
    "trainer.preload": checks.flag,
    "trainer.compile": checks.flag,
}
NULLABLE = ("checkpoint", "snr", "test_snr", "size", "pixels", "data.", "optimizer.clip")


def main(command: str) -> None:
    """Run `command` with conf/<command>.yaml, and exit."""
    # The user's choice, kept for the processes that this one starts.
    os.environ.setdefault("ISP_TRACEBACK", os.environ.get("HYDRA_FULL_ERROR", "0"))
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and prints no traceback of its own
    os.environ["ISP_LAUNCH"] = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _terminate)
    sys.argv[1:] = _spelled_for_hydra(command, sys.argv[1:])
    with _short_errors():
        hydra.main(str(CONF), command, version_base="1.3")(_job)()


def _terminate(number: int, _: object) -> None:
    if hasattr(signal, "alarm"):  # Python drops an exception raised inside a finaliser
        signal.alarm(GRACE)
    sys.exit(128 + number)


@contextmanager
def _short_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, MemoryError, HydraException, OmegaConfBaseException) as error:
        if os.environ["ISP_TRACEBACK"] == "1":
            raise
        sys.exit(f"error: {_cause(error)}")


def _job(config: DictConfig) -> None:
    launch = HydraConfig.get()
    # A sweep goes on after a failed job, and Hydra names the first at the end.
    with nullcontext() if launch.mode == RunMode.MULTIRUN else _short_errors():
        _check(config)
        import_module(f"isp.jobs.{launch.job.config_name}").run(config)


def _check(config: DictConfig) -> None:
    if missing := OmegaConf.missing_keys(config):
        raise ValueError(f"give {' and '.join(f'{key}=...' for key in sorted(missing))}")
    for name, check in RULES.items():
        value = OmegaConf.select(config, name, default=...)
        if value is not ... and (value is not None or not name.startswith(NULLABLE)):
            check(name, value)


def _spelled_for_hydra(command: str, arguments: list[str]) -> list[str]:
    """Quote paths, which Hydra's grammar rejects for an accent or a bracket; expand shorthands."""
    sweep = bool({"-m", "--multirun"} & set(arguments))

    def quoted(path: str) -> str:
        text = os.path.expanduser(path)  # noqa: PTH111, as Path would also drop a trailing slash
        return path if path == "null" else "'" + re.sub(r"(\\*)'", r"\1\1\\'", text) + "'"

    spelled = []
    for argument in arguments:
        if match := GEOMETRY_FILE.fullmatch(argument):
            spelled += [] if command == "invert" else ["geometry=file"]
            argument = f"geometry.path={match[1]}"
        if match := PATH_OPTION.fullmatch(argument):
            paths = match[2].split(",") if sweep else [match[2]]
            spelled.append(f"{match[1]}={','.join(map(quoted, paths))}")
        else:
            spelled.append(re.sub("^method=", "solver=", argument))
    # Hydra takes options only in one unbroken run, so its own flags, such as -m, go first.
    return sorted(spelled, key=lambda word: bool(re.match(r"~|[^-].*=", word)))


def _cause(error: BaseException) -> str:
    if relayed := re.search(r"DataLoader worker.*\n\w+Error: (.*)", str(error), re.DOTALL):
        return relayed[1].strip()
    if typo := re.match(r"Could not override '(.*?)'\.\s+(To append|No match)", str(error)):
        return f"there is no option {typo[1]}; --help lists them"
    return str(error).split("\nConfig search path")[0].strip() or type(error).__name__
