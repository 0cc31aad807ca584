"""What the commands share: Hydra, signals, and short error messages.

Nothing here imports torch, so `--help` and a mistyped option are answered at once.
"""

import argparse
import atexit
import gc
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from threading import Timer
from types import ModuleType

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from isp.options import CONF, check

NUMBER = r"[-+]?\.?\d[-+\d.eEj]*"
PATH_OPTION = re.compile(
    r"(\+*(?:(?:[\w.]+\.)?(?:output|name|data_dir|input|init|checkpoint|folder|path|(?<=\.)geometry)"
    r"|(?:data\.|geometry\.)?(?:empty|pairing)|reference|cylinder|known"
    # These two may also be numbers, or a shape such as {radius:0.03}.
    rf"|(?:start|(?:data\.|geometry\.)?region)(?!={NUMBER}(?:,{NUMBER})*$|=\{{|=\[.*\]$)))"
    r"=([^'\"].*)"
)
GEOMETRY_FILE = re.compile(r"geometry=(.*\.\w+['\"]?)")
SOLVER_LIST = re.compile(r"solvers=(?!.*[\[,]\s*['\"])\[([^][{}]+)\]")  # of bare names and paths
SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE = 10  # seconds to tidy up after a signal


def main(command: str) -> None:
    """Run `command` with conf/<command>.yaml, and exit."""
    # The user's choice, kept for the processes that this one starts.
    os.environ.setdefault("ISP_TRACEBACK", os.environ.get("HYDRA_FULL_ERROR", "0"))
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and prints no traceback of its own
    os.environ["ISP_LAUNCH"] = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    for number in SIGNALS:
        signal.signal(number, _terminate)
    sys.unraisablehook = _resend_exit
    sys.argv[1:] = _spelled_for_hydra(command, sys.argv[1:])
    # Since Python 3.14, argparse refuses a help text that is not a string, and Hydra 1.3 has one.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    with _short_errors():
        hydra.main(str(CONF), command, version_base="1.3")(_job)()


def _terminate(number: int, _: object) -> None:
    if hasattr(signal, "alarm"):  # in case a library swallows the exit
        signal.alarm(GRACE)
    sys.exit(128 + number)


def _resend_exit(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception raised inside a finaliser, so such a signal is sent again."""
    code = dropped.exc_value.code if isinstance(dropped.exc_value, SystemExit) else None
    if isinstance(code, int) and code - 128 in SIGNALS:
        Timer(0.01, signal.raise_signal, [code - 128]).start()
    else:
        sys.__unraisablehook__(dropped)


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
        command = str(launch.job.config_name)
        check(command, config)
        _loaded(command).run(command, config)


@cache
def _loaded(command: str) -> ModuleType:
    """`isp.jobs`, with that command's imports.

    They make so many lasting objects that searching those for garbage would take a second.
    """
    gc.disable()
    try:
        import_module(f"isp.jobs.{command}")
    finally:
        gc.freeze()
        gc.enable()
    if "triton" in sys.modules:  # at exit, it reports each object that is still frozen as a leak
        atexit.register(gc.unfreeze)
    return import_module("isp.jobs")


def _spelled_for_hydra(command: str, arguments: list[str]) -> list[str]:
    """Quote paths, which Hydra's grammar rejects for an accent or a bracket; expand shorthands."""
    sweep = bool({"-m", "--multirun"} & set(arguments))

    def quoted(path: str) -> str:
        text = os.path.expanduser(path)  # noqa: PTH111, as Path would also drop a trailing slash
        # Backslashes are doubled only before a quote, the closing one too.
        escaped = re.sub(r"(\\*)('|\Z)", lambda m: 2 * m[1] + (m[2] and "\\'"), text)
        return path if path == "null" else f"'{escaped}'"

    spelled = []
    for argument in arguments:
        if match := GEOMETRY_FILE.fullmatch(argument):
            spelled += [] if command == "invert" else ["geometry=file"]
            argument = f"geometry.path={match[1]}"
        if match := PATH_OPTION.fullmatch(argument):
            paths = match[2].split(",") if sweep else [match[2]]
            spelled.append(f"{match[1]}={','.join(map(quoted, paths))}")
        elif match := SOLVER_LIST.fullmatch(argument):
            spelled.append(f"solvers=[{','.join(quoted(e.strip()) for e in match[1].split(','))}]")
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
