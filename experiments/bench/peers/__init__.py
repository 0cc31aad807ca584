"""Runs the peers in an interpreter of their own, which has no `isp`. Cases travel as .npz files."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

type Case = dict[str, Any]
ROOT = Path(__file__).resolve().parents[3]


def ask(python: Path, module: str, cases: Sequence[Case]) -> list[Case]:
    """The answers of `module`, of this package, run by the interpreter `python`."""
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.npz") for number in range(len(cases))]
        for path, case in zip(paths, cases, strict=True):
            np.savez(path, **case)
        # Not resolved: a virtual environment's interpreter is a link.
        command: list[str | Path] = [python.absolute(), "-m", f"{__name__}.{module}", *paths]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{module} failed: {done.stderr[-1000:]}")
        return [_read(path) for path in paths]


def serve(answer: Callable[[Case], Case]) -> None:
    """Replace each case on the command line with its answer."""
    for path in map(Path, sys.argv[1:]):
        np.savez(path, **answer(_read(path)))


def _read(path: Path) -> Case:
    with np.load(path) as arrays:
        return {name: value if value.ndim else value.item() for name, value in arrays.items()}
