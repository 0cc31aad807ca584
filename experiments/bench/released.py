"""Runs the same lines against the released code or the present one, each in a new process."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any

from experiments.bench.measure import Settings, watched
from experiments.bench.peers import ROOT

RELEASED = "613bfe3"
# Nothing handles the alarm, so it ends the process even inside a long library call.
CHILD = """
import json, signal, sys, time
setup, work, after, cap, path = sys.argv[1:]
names = {"result": None}
exec(setup, names)
signal.setitimer(signal.ITIMER_REAL, float(cap))
wall, cpu = time.perf_counter(), time.process_time()
exec(work, names)
times = {"seconds": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
signal.setitimer(signal.ITIMER_REAL, 0)
exec(after, names)
with open(path, "w") as file:
    json.dump(times | {"result": names["result"]}, file)
"""
COMMAND = """
import argparse, runpy, sys
argparse.ArgumentParser._check_help = lambda *_: None  # as in isp.cli, for the released code
sys.argv[1:] = {options!r}
try:
    runpy.run_module("isp.{name}", run_name="__main__", alter_sys=True)
except SystemExit as end:
    if end.code:
        raise
"""


@dataclass
class Outcome:
    """Wall and processor seconds of the timed part, and peak resident bytes of the process.

    If `capped`, the run was stopped: both times are the cap, and there is no result.
    """

    seconds: float
    cpu: float
    memory: int
    result: Any = None
    capped: bool = False


def run(
    settings: Settings, work: str, *, released: bool, cap: float, setup: str = "", after: str = ""
) -> Outcome:
    """Run the Python lines `setup`, `work` and `after` in the scratch folder, and time `work`.

    They share their names, and may leave in `result` anything that JSON can hold.
    """
    answer = settings.scratch.absolute() / "outcome.json"
    line = [sys.executable, "-c", CHILD, *map(dedent, (setup, work, after)), str(cap), str(answer)]
    environment = os.environ | {"PYTHONPATH": str(source(settings, released))}
    with (
        subprocess.Popen(
            line,
            cwd=answer.parent,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as process,
        watched(process.pid) as usage,
    ):
        said = process.communicate()[1].decode(errors="replace")
    if process.returncode == -signal.SIGALRM:
        return Outcome(cap, cap, usage.memory, capped=True)
    if process.returncode:
        raise RuntimeError(f"{RELEASED if released else 'the present code'} failed: {said[-1000:]}")
    return Outcome(memory=usage.memory, **json.loads(answer.read_text()))


def command(settings: Settings, name: str, *options: str, released: bool, cap: float) -> Outcome:
    """Time `python -m isp.NAME` with its imports, in the scratch folder."""
    return run(settings, COMMAND.format(name=name, options=options), released=released, cap=cap)


def source(settings: Settings, released: bool) -> Path:
    """The folder that holds `isp`. The released one is taken from the repository's history."""
    if not released:
        return ROOT
    folder = settings.scratch.absolute() / RELEASED
    if not folder.exists():
        archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True)
        if archive.returncode:
            raise RuntimeError(f"this needs a git clone whose history holds {RELEASED}")
        folder.mkdir()
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder
