"""A job's output folder: whose it is, and whether the job has finished."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from isp.files import digest, read_json, remove_partials, write_json
from isp.jobs.build import plain

# Options that say where and how a job runs. Files count by their content, not by their path.
INCIDENTAL = re.compile(
    r"output|default_output|name|data_dir|device|logger(\..*)?|trainer\.(workers|preload)"
    r"|input|(solver\.)?(checkpoint|trust)|geometry(\..*)?|data\..*(path|folder)"
)


def in_sweep() -> bool:
    return HydraConfig.get().mode == RunMode.MULTIRUN


def flattened(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dictionaries as one, with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flattened(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


class Output:
    """The folder of one job, which never replaces another job's results.

    Args:
        inputs: hashes of the data that the job reads.
        files: the files of a finished job; it writes the last of them last.
    """

    def __init__(self, config: DictConfig, inputs: dict[str, Any], files: Sequence[str]) -> None:
        self.config, self.files = plain(config), files
        options = flattened(self.config).items()
        self.identity = {k: v for k, v in options if not INCIDENTAL.fullmatch(k)} | inputs
        self.path = Path(config.output)
        if in_sweep() or config.output == config.default_output:
            self.path /= str(config.name or f"{_label()}-{digest(self.identity)[:8]}")

    @property
    def finished(self) -> bool:
        return all((self.path / name).exists() for name in self.files)

    def already_done(self) -> bool:
        if self.finished:
            print(f"Already done: {self.path}")
        return self.finished

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Hold the folder, which must be free of results or hold this very job's."""
        self._check()
        if self.finished:
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            print(f"Waiting for the job that is writing to {self.path}", file=sys.stderr)
            held = lock.acquire()
        with held:
            self._check()
            if not self.finished:
                remove_partials(self.path / "*")
                record = {"identity": self.identity, "config": self.config}
                write_json(self.path / "run.json", record)
            yield

    def _check(self) -> None:
        record = self.path / "run.json"
        # With a record, of any command, every file is a result. Without, those that we would use.
        patterns = ["[!.]*.*"] if record.exists() else [*self.files, "last.ckpt"]
        held = [p.name for pattern in patterns for p in self.path.glob(pattern) if p != record]
        if not held:
            return
        theirs = read_json(record).get("identity", {}) if record.exists() else {}
        changed = [
            f"{key} was {theirs[key]}, and is now {value}"
            for key, value in self.identity.items()
            if key in theirs and theirs[key] != value
        ]
        if theirs != self.identity:
            evidence = "; ".join(changed[:3]) or held[0]
            raise ValueError(
                f"{self.path} holds the results of another job ({evidence}). "
                "Give another output=, or delete that folder"
            )


def _label() -> str:
    """The command line's options, as part of a file name."""
    options = [option.partition("=") for option in sorted(HydraConfig.get().overrides.task)]
    words = [
        Path(value.strip("'")).stem if key == "input" else f"{key}_{value}"
        for key, _, value in options
        if key == "input" or not INCIDENTAL.fullmatch(key)
    ]
    return re.sub(r"[^\w.-]+", "", "-".join(words))[:80] or "default"
