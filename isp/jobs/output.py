"""A job's output folder: whose it is, and whether the job has finished."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from isp.files import check_version, digest, remove_partials, write_json
from isp.jobs.build import plain
from isp.jobs.launch import in_sweep
from isp.options import flattened

RECORD = "run.json"
FEW_OPTIONS = 3  # jobs whose options differ in more names are of different kinds
# Options that say where and how a job runs. Files count by their content, not by their path.
INCIDENTAL = re.compile(
    r"output|default_output|name|data_dir|device|logger(\..*)?|trainer\.(workers|preload)"
    r"|input|init|solvers|(solver\.)?(checkpoint|trust)|geometry(\..*)?|data\..*(path|folder)"
    # These count by the set-up, the arrays and the other inputs that they lead to.
    r"|empty|reference|cylinder.*|pairing|polarisation|phaseless|self_terms|region|known|start"
    r"|bounds|cut|mat|verdict"
    r"|scenes_by_scale\..*"  # in records of BIM's study, whose data.test says the same
)


class Output:
    """The folder of one job, which never replaces another job's results or a user's files.

    Args:
        inputs: hashes of the data that the job reads.
        files: the files of a finished job; it writes the last of them last.
        other_files: any more that it may write.
        excused: those of `inputs` that a job of release 0.1.0 need not match to be the same job.
    """

    def __init__(
        self,
        config: DictConfig,
        inputs: dict[str, Any],
        files: Sequence[str],
        other_files: Sequence[str] = (),
        excused: Sequence[str] = (),
    ) -> None:
        self.config, self.files, self.excused = plain(config), files, excused
        self.written = [*files, *other_files, RECORD]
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
                for name in self.written:
                    remove_partials(self.path / name)
                record = {"identity": self.identity, "config": self.config, "files": self.written}
                write_json(self.path / RECORD, record)
            yield

    def _check(self) -> None:
        record = self._record()
        if record is None:
            if held := [name for name in self.written if (self.path / name).exists()]:
                raise ValueError(
                    f"{self.path} holds a {held[0]} that is not from this job, and would be "
                    "replaced. Give another output="
                )
            return
        # If the record does not list its job's files, any file may be one.
        patterns = {*self.written, *record.get("files", ["[!.]*.*"])}
        held = sorted({path.name for name in patterns for path in self.path.glob(name)} - {RECORD})
        theirs = {k: v for k, v in record["identity"].items() if not INCIDENTAL.fullmatch(k)}
        if "files" not in record:
            theirs |= {key: self.identity[key] for key in self.excused}
        if held and theirs != self.identity:
            changed = [
                f"{key} was {theirs[key]}, and is now {value}"
                for key, value in self.identity.items()
                if key in theirs and theirs[key] != value
            ]
            if len(added := self.identity.keys() ^ theirs.keys()) <= FEW_OPTIONS:
                changed += [f"only one of the two has {key}" for key in sorted(added)]
            evidence = "; ".join(changed[:3]) or held[0]
            raise ValueError(
                f"{self.path} holds the results of another job ({evidence}). Give another output="
            )

    def _record(self) -> dict[str, Any] | None:
        """None if the folder has no run.json, or one that isp did not write."""
        try:
            record = json.loads((self.path / RECORD).read_bytes())
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
            return None
        if not isinstance(record, dict) or {"format_version", "identity"} - record.keys():
            return None
        check_version(self.path / RECORD, record["format_version"])
        return record


def _label() -> str:
    """The command line's options, as part of a file name."""
    options = [option.partition("=") for option in sorted(HydraConfig.get().overrides.task)]
    words = [
        Path(value.strip("'")).stem if key == "input" else f"{key}_{value}"
        for key, _, value in options
        if key == "input" or not INCIDENTAL.fullmatch(key)
    ]
    return re.sub(r"[^\w.-]+", "", "-".join(words))[:80] or "default"
