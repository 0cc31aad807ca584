"""Many scenes at once, each on a core of its own.

One scene's tensors are too small for torch's threads to share, so processes are far faster.
"""

import gc
import io
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from multiprocessing import parent_process
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from isp import progress
from isp.solvers.base import Problem

SCENES_A_PROCESS = 8  # at least, to repay the seconds that it takes to start
KEPT = 300  # seconds for which an idle process waits for another call
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
INSTALLED = {"isp", "numpy", "torch", *sys.stdlib_module_names}
_helpers: dict[int, Any] = {}


def for_each[T](
    work: Callable[..., T], scenes: Iterable[Problem], *others: Iterable[Any]
) -> list[T]:
    """`list(map(work, scenes, *others))`, in as many processes as torch has threads.

    Work that involves a user's own code stays here: a process could hold an earlier edit of it.
    So does work in a child process, whose parent has shared out the cores already.
    """
    jobs = list(zip(scenes, *others, strict=True))
    processes = min(torch.get_num_threads(), len(jobs) // SCENES_A_PROCESS)
    alone = processes < 2 or parent_process() or not jobs[0][0].data.is_cpu
    if alone or not _portable((work, jobs[0])):
        return [work(*job) for job in jobs]
    return _shared(work, jobs, helpers=processes - 1)


def _shared[T](work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], helpers: int) -> list[T]:
    """This process and its helpers each take the next job, so work goes on while they start."""
    waiting, results = iter(range(len(jobs))), dict[int, T]()

    def feed(number: int, stored: Path) -> None:
        try:
            for n in waiting:
                task = _helper(number).submit(_in_helper, stored, *map(_alone, jobs[n]))
                results[n] = task.result()
        finally:
            deque(waiting, 0)  # after an error, no one takes another

    with TemporaryDirectory() as folder, ThreadPoolExecutor(helpers) as threads, _one_thread():
        # `work` may hold a network, which would take longer to send with each job.
        (stored := Path(folder, "work")).write_bytes(pickle.dumps(work))
        try:
            feeders = [threads.submit(feed, number, stored) for number in range(helpers)]
            for n in waiting:
                with progress.part(f"{len(results)} of {len(jobs)} scenes"):
                    results[n] = work(*jobs[n])
            for feeder in feeders:
                feeder.result()
        except (KeyboardInterrupt, SystemExit):  # which must not wait for a scene
            for helper in list(_helpers.values()):
                helper.shutdown(kill_workers=True)
            raise
        finally:
            deque(waiting, 0)
    return [results[n] for n in range(len(jobs))]


def _helper(number: int) -> Any:
    """The executor of one process. joblib's reusable one is left to the user's own calls."""
    from joblib.externals.loky import ProcessPoolExecutor  # slow to import

    try:
        _helpers[number].submit(int).result()
    except (KeyError, RuntimeError):  # there is none, or it has been stopped
        options = {"timeout": KEPT, "initializer": gc.disable, "env": ONE_THREAD}
        _helpers[number] = ProcessPoolExecutor(1, **options)
    return _helpers[number]


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@torch.no_grad()
def _in_helper(stored: Path, *arguments: Any) -> Any:
    return _read(stored)(*arguments)


@lru_cache(maxsize=1)
def _read(path: Path) -> Callable[..., Any]:
    work = pickle.loads(path.read_bytes())
    if not gc.isenabled():  # it was off during a new helper's imports, which it slows by a third
        gc.freeze()
        gc.enable()
    return work


def _alone(value: Any) -> Any:
    """Apart from its batch, all of which a pickled view would carry."""
    if isinstance(value, Problem):
        return replace(value, data=value.data.clone(), noise=value.noise.clone())
    return value.clone() if isinstance(value, Tensor) else value


def _portable(value: object) -> bool:
    """Whether every class and function in it is of a package in `INSTALLED`."""

    class Inspector(pickle.Pickler):
        def reducer_override(self, part: object) -> Any:
            named = isinstance(part, type | FunctionType)
            if named and part.__module__.partition(".")[0] not in INSTALLED:
                raise pickle.PicklingError
            return NotImplemented

    try:
        Inspector(io.BytesIO()).dump(value)
    except pickle.PicklingError:
        return False
    return True
