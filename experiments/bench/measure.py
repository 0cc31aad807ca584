"""What the sections share: settings, scenes, and measures of time and memory."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

import isp
from isp.scenes import Digits, draw

SEED = 271828  # of every scene; used nowhere else
SCALES = ("tiny", "quick", "thorough")


@dataclass
class Settings:
    """The peers' interpreter, a folder that is kept, one that is not, and one of `SCALES`."""

    peers: Path
    output: Path
    scratch: Path
    scale: str = "quick"
    public: Path | None = None  # the folder of public data

    def public_file(self, name: str) -> Path:
        if self.public is None:
            raise ValueError(f"this section reads {name}: give --public FOLDER")
        return self.public.absolute() / name

    def pick[T](self, tiny: T, quick: T, thorough: T) -> T:
        return (tiny, quick, thorough)[SCALES.index(self.scale)]

    def cap(self, seconds: float) -> float:
        return self.pick(seconds / 4, seconds, 900.0)

    @property
    def geometry(self) -> isp.Geometry:
        """The paper's, or the middle of its domain."""
        paper = isp.Geometry.paper()
        return self.pick(paper.replace(size=paper.size / 4, pixels=16), paper, paper)


def digits(geometry: isp.Geometry, count: int, **materials: Any) -> NDArray:
    return np.stack([draw(Digits(**materials), geometry, "test", n, SEED) for n in range(count)])


def error(values: Any, exact: Any) -> float:
    return float(np.linalg.norm(values - exact) / np.linalg.norm(exact))


def timed[T](work: Callable[[], T], patience: float = 0.5) -> tuple[float, T]:
    """The median seconds, and the result, of as many calls as start within `patience` seconds."""
    laps: list[float] = []
    while not laps or sum(laps) < patience:
        started = time.perf_counter()
        result = work()
        laps.append(time.perf_counter() - started)
    return float(np.median(laps)), result


@dataclass
class Usage:
    seconds: float = 0.0
    memory: int = 0  # peak resident bytes


@contextmanager
def watched(pid: int | None = None) -> Iterator[Usage]:
    """Sample the memory of a process, by default this one, every 20 ms."""
    process, usage, done = psutil.Process(pid), Usage(), Event()

    def sample() -> None:
        with suppress(psutil.Error):
            usage.memory = process.memory_info().rss
            while not done.wait(0.02):
                usage.memory = max(usage.memory, process.memory_info().rss)

    thread, started = Thread(target=sample), time.perf_counter()
    thread.start()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - started
        done.set()
        thread.join()


def command(name: str, *options: str, fails: bool = False, cap: float | None = None) -> Usage:
    """Run `python -m isp.NAME`, which must succeed or, if it `fails`, give a short error."""
    line = [sys.executable, "-m", f"isp.{name}", *options]
    with (
        subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process,
        watched(process.pid) as usage,
    ):
        try:
            said = process.communicate(timeout=cap)[1].decode(errors="replace")
        finally:
            process.kill()
    if bool(process.returncode) != fails or (fails and "Traceback" in said):
        raise RuntimeError(f"{' '.join(line[2:])} exited {process.returncode}: {said[-1000:]}")
    return usage
