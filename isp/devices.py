"""Which device to compute on, its memory, and its arithmetic."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from isp import checks


def named(name: str) -> torch.device:
    """The device for "cpu", "cuda" or "cuda:N"."""
    if name == "cpu":
        return torch.device("cpu")
    cuda = re.fullmatch(r"cuda(?::(\d+))?", str(name))
    if not cuda or (index := int(cuda[1] or 0)) >= torch.cuda.device_count():
        raise ValueError(
            f"device must be auto, cpu or one of {torch.cuda.device_count()} CUDA devices; "
            f"got {name!r}"
        )
    if fault := _fault(index):
        raise ValueError(f"{fault}. Or give device=cpu")
    return torch.device("cuda", index)


def usable_gpus() -> list[torch.device]:
    """Those that this build of torch has kernels for. Each of the others is named on stderr."""
    faults = [_fault(index) for index in range(torch.cuda.device_count())]
    for fault in filter(None, faults):
        print(f"Passing over a GPU: {fault}.", file=sys.stderr)
    return [torch.device("cuda", index) for index, fault in enumerate(faults) if not fault]


def _fault(index: int) -> str | None:
    """A card runs binaries of its own major version, and PTX of any earlier one."""
    if not torch.cuda.is_available():
        return f"torch cannot start CUDA for cuda:{index}: update the driver"
    major, minor = torch.cuda.get_device_capability(index)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds or any(  # ROCm names its targets otherwise
        (int(high), int(low)) <= (major, minor) and (kind == "compute" or int(high) == major)
        for kind, high, low in builds
    ):
        return None
    return (
        f"torch {torch.__version__} has no kernels for cuda:{index}, "
        f"{torch.cuda.get_device_name(index)} (sm_{major}{minor}): install a build that has"
    )


@contextmanager
def least_busy(gpus: list[torch.device], locks: Path) -> Iterator[torch.device]:
    """Hold one of `gpus`, in turn with the other jobs that keep their locks in that folder."""
    locks.mkdir(parents=True, exist_ok=True)
    for seat in count():
        try:
            held = FileLock(locks / str(seat)).acquire(timeout=0)
        except Timeout:
            continue
        with held:
            yield gpus[seat % len(gpus)]
        return


def sent(indices: Sequence[int], device: torch.device) -> torch.Tensor:
    """Indices on the device. Indexing by a list would wait for all the work that a GPU has left."""
    return torch.tensor(indices).to(device, non_blocking=True)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device}, {torch.cuda.get_device_name(device)}"
    return f"{device}, threads: {torch.get_num_threads()}"


def memory(device: torch.device) -> int:
    """All that it has, in bytes."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return checks.host_memory()


def fits(what: str, size: float, device: torch.device) -> None:
    """Refuse work that needs more than the device's memory; `size` is in bytes."""
    resource = "memory" if device.type == "cpu" else f"memory on {device}"
    checks.fits(what, size, memory(device), resource)


@contextmanager
def memory_errors(advice: str) -> Iterator[None]:
    """Turn a failed allocation into a short error that ends with `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA's own allocator has an exception of its own; cuFFT and cuBLAS do not.
        host = isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)
        gpu = isinstance(error, torch.OutOfMemoryError) or re.search(
            "out of memory|ALLOC_FAILED", str(error)
        )
        if not (host or gpu):
            raise
        raise ValueError(
            f"the {'machine' if host else 'GPU'} ran out of memory: {advice}"
        ) from error


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn TF32 off. Its 10-bit mantissa moves SSIM by 0.01, and defeats a solve's tolerance."""
    # Torch's newer switches can always be read, and its older ones keep both kinds in step.
    backends: Any = torch.backends
    with ExitStack() as restore:
        if backends.cuda.matmul.fp32_precision == "tf32":
            level = "medium" if backends.mkldnn.matmul.fp32_precision == "bf16" else "high"
            restore.callback(torch.set_float32_matmul_precision, level)
            torch.set_float32_matmul_precision("highest")
        if backends.cudnn.conv.fp32_precision == "tf32":
            restore.callback(setattr, backends.cudnn, "allow_tf32", True)
            backends.cudnn.allow_tf32 = False
            backends.cudnn.conv.fp32_precision = backends.cudnn.rnn.fp32_precision = "ieee"
        yield
