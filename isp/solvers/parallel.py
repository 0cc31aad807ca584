"""Many scenes at once, each on a core of its own.

One scene's tensors are too small for torch's threads to share, so processes are far faster.
"""

import io
import pickle
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import FunctionType
from typing import Any, TypeVar

import torch
from joblib import Parallel, delayed, parallel_config
from torch import Tensor

from isp import progress
from isp.solvers.base import Problem

SCENES_A_PROCESS = 8  # at least, to repay the seconds that it takes to start
SENT_TOGETHER = 2  # scenes, which then share one copy of the operators and the weights
INSTALLED = {"isp", "numpy", "torch", *sys.stdlib_module_names}
T = TypeVar("T")


def for_each(work: Callable[..., T], scenes: Iterable[Problem], *others: Iterable[Any]) -> list[T]:
    """`list(map(work, scenes, *others))`, in as many processes as torch has threads.

    Work that involves a user's own code stays here: a process could hold an earlier edit of it.
    """
    jobs = list(zip(scenes, *others, strict=True))
    processes = min(torch.get_num_threads(), len(jobs) // SCENES_A_PROCESS)
    if processes < 2 or not jobs[0][0].data.is_cpu or not _portable((work, jobs[0])):
        return [work(*job) for job in jobs]
    results, tasks = [], (delayed(_without_gradients)(work, *map(_alone, job)) for job in jobs)
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(processes, return_as="generator", batch_size=SENT_TOGETHER, max_nbytes=None)
        for result in pool(tasks):
            results.append(result)
            progress.step(f"{len(results)} of {len(jobs)} scenes")
    return results


@torch.no_grad()
def _without_gradients(work: Callable[..., T], *arguments: Any) -> T:
    return work(*arguments)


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
