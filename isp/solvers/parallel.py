"""Many scenes at once, each on a core of its own.

One scene's tensors are too small for torch's threads to share, so processes are far faster.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from joblib import Parallel, delayed, parallel_config

from isp import progress
from isp.solvers.base import Problem

SCENES_A_PROCESS = 8  # at least, to repay the seconds that it takes to start
SENT_TOGETHER = 2  # scenes, which then share one copy of the operators and the weights
T = TypeVar("T")


def for_each(work: Callable[..., T], scenes: Iterable[Problem], *others: Iterable[Any]) -> list[T]:
    """`list(map(work, scenes, *others))`, in as many processes as torch has threads."""
    jobs = list(zip(scenes, *others, strict=True))
    processes = min(torch.get_num_threads(), len(jobs) // SCENES_A_PROCESS)
    if processes < 2 or not jobs[0][0].data.is_cpu:
        return [work(*job) for job in jobs]
    results = []
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(processes, return_as="generator", batch_size=SENT_TOGETHER, max_nbytes=None)
        for result in pool(delayed(_without_gradients)(work, *job) for job in jobs):
            results.append(result)
            progress.step(f"{len(results)} of {len(jobs)} scenes")
    return results


@torch.no_grad()
def _without_gradients(work: Callable[..., T], *arguments: Any) -> T:
    return work(*arguments)
