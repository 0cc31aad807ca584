"""What `make gpu` runs: the CUDA tests, a paper training, and the simulator."""

import re
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import isp
from experiments.bench.measure import Settings, command, digits, error, timed
from experiments.bench.report import Row, quantity
from isp import devices
from isp.files import read_json

TESTS_CAP, TRAINING_CAP = 300, 240  # seconds, so that all ends within ten minutes


def gpu(settings: Settings) -> Iterator[Row]:
    """The targets are for an H100. With --tiny and no GPU, the CPU rehearses each step."""
    device = (devices.usable_gpus() or [torch.device("cpu")])[0]
    yield _tests()
    yield from _simulation(settings, device)
    yield _training(settings, device)


def _tests() -> Row:
    call = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "tests/test_devices.py"]
    done = subprocess.run(call, capture_output=True, text=True, timeout=TESTS_CAP)
    if done.returncode:
        print(done.stdout, file=sys.stderr)
    summary = done.stdout.strip().rpartition("\n")[2]
    failures = sum(map(int, re.findall(r"(\d+) (?:failed|error)", summary))) or done.returncode
    return Row("CUDA tests that fail", failures, notes=summary, unit="", most=0)


def _simulation(settings: Settings, device: torch.device) -> Iterator[Row]:
    geometry = settings.geometry
    maps = torch.tensor(digits(geometry, settings.pick(2, 512, 2000)))

    def solve(batches: list[torch.Tensor]) -> np.ndarray:
        fields: list[Any] = [isp.simulate(geometry, chi, 1).e_sca_mea for chi in batches]
        return torch.cat(fields).cpu().numpy()  # which waits for the device

    exact = solve([maps[:32]])
    for name, batches, most in (("in a batch", [maps], 5e-4), ("alone", maps[:32].split(1), None)):
        moved = [batch.to(device) for batch in batches]
        solve(moved)
        seconds, fields = timed(partial(solve, moved))
        notes = f"{devices.describe(device)}; {error(fields[:32], exact):.0e} from the CPU's"
        yield Row(f"a digit scene, {name}", seconds / len(fields), None, notes, most=most)


def _training(settings: Settings, device: torch.device) -> Row:
    output = settings.scratch / "run"
    options = ["trainer=gpu", "loss=current", f"device={device}", f"output={output}"]
    options += settings.pick(
        ["experiment=smoke", "trainer.compile=false"], *[["experiment=paper"]] * 2
    )
    usage = command("train", *options, f"data_dir={settings.scratch}", cap=TRAINING_CAP)
    mse = read_json(output / "metrics.json")["results"][1]["mse"]["mean"]
    notes = f"compiling included; the whole command {quantity(usage.seconds, 's')}; MSE {mse:.3f}"
    seconds = read_json(output / "training_time.json")["seconds"]
    return Row("a paper training under trainer=gpu", seconds, None, notes, most=45)
