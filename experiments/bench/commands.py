"""The four commands, each in a fresh process on the CPU."""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

import h5py
import numpy as np

import isp
from experiments.bench import released
from experiments.bench.measure import SEED, Settings, Usage, command, digits
from experiments.bench.report import Row, quantity

COMMANDS = ("generate", "train", "evaluate", "invert")
BATCH = 16


def startup(settings: Settings) -> Iterator[Row]:
    """How soon each command answers --help, and refuses a mistyped option."""
    runs = settings.pick(1, 3, 9)
    for name in COMMANDS:
        for option in ("--help", "outptu=x"):
            laps = [command(name, option, fails="=" in option).seconds for _ in range(runs)]
            notes = f"median of {runs}"
            yield Row(f"`isp.{name} {option}`", float(np.median(laps)), None, notes, most=1.5)


def scaling(settings: Settings) -> Iterator[Row]:
    """Ten times the scenes. Start-up, and the time of a run on one batch, are not counted."""
    usual = settings.pick(48, 112, 1000)
    runs = {count: _pipeline(settings, count) for count in (BATCH, usual, 10 * usual)}
    base, small, large = runs.values()
    for name in base:
        what = f"{name}, {10 * usual:,} scenes against {usual:,}"
        ours = (large[name].seconds - base[name].seconds) / (10 * usual - BATCH)
        other = (small[name].seconds - base[name].seconds) / (usual - BATCH)
        notes = f"less {quantity(base[name].seconds, 's')} for the first {BATCH}"
        yield Row(f"{what}: time a scene", ours, other, notes, most=1.2)
        yield Row(f"{what}: peak memory", large[name].memory, small[name].memory, "", "B", most=1.2)


def invert(settings: Settings) -> Iterator[Row]:
    """The default method on a file of one digit, simulated with cells split 2 x 2, at 20 dB."""
    small = isp.Geometry(0.1, 0.2, 32, isp.ring(16, 0.6), isp.ring(16, 0.6))
    large = isp.Geometry([0.15, 0.1, 0.075], 0.3, 96, isp.ring(18, 0.8), isp.ring(72, 0.9))
    set_ups = {"small": small, "large": large, "the paper's": isp.Geometry.paper()}
    for number, (name, geometry) in enumerate(list(set_ups.items())[: settings.pick(1, 3, 3)]):
        chi = digits(geometry, 1, eps_r=(2, 3))[0]
        source, output = settings.scratch / f"{number}.npz", settings.scratch / str(number)
        _write_measurement(source, geometry, chi)
        shape = " x ".join(map(str, geometry.data_shape))
        what, cap = f"{name}: {shape} values, {geometry.pixels} cells a side", settings.cap(45)
        try:
            usage = command("invert", f"input={source}", f"output={output}", "device=cpu", cap=cap)
        except TimeoutExpired:
            yield Row(what, cap, None, "STOPPED unfinished after this time")
            continue
        result = _json(output / "result.json")
        with h5py.File(output / "result.h5") as file:
            mse = np.mean(np.abs(file["eps_r"][()] - 1 - chi) ** 2)
        notes = f"{result['method']} takes {quantity(result['seconds'], 's')} of it; MSE {mse:.4f}"
        notes += f"; misfit {result['misfit']:.1%}; {quantity(usage.memory, 'B')}"
        yield Row(what, usage.seconds, None, notes)


def default_run(settings: Settings) -> Iterator[Row]:
    """`make run` from an empty cache, beside the released code's. Its output is kept."""
    output = settings.output / f"default_run-{time.strftime('%Y%m%d-%H%M%S')}"
    options = ["loss=current", "snr=20", "device=cpu", *settings.pick(["experiment=smoke"], [], [])]
    usage = command("train", *options, f"output={output}", f"data_dir={settings.scratch}")
    files = [path for folder in (output, settings.scratch) for path in folder.rglob("*")]
    timing = _json(output / "training_time.json")
    waiting = timing["waiting_for_data"] / (timing["waiting_for_data"] + timing["in_steps"])
    scores = {row["solver"]: row for row in _json(output / "metrics.json")["results"]}
    ours, bp = (scores[name]["mse"]["mean"] for name in ("network", "bp"))
    notes = f"training takes {quantity(timing['seconds'], 's')}; results in {output}"
    then = ["output=released", "data_dir=released-data"]
    old = released.command(settings, "train", *options, *then, released=True, cap=3600)
    before = _json(settings.scratch / "released/metrics.json")["results"][-1]["mse"]["mean"]
    yield Row(
        f"wall time, against {released.RELEASED}", usage.seconds, old.seconds, notes, most=0.5
    )
    yield Row(f"mean MSE, against {released.RELEASED}", ours, before, "", "", most=1)
    yield Row("peak memory", usage.memory, unit="B", most=4e9)
    yield Row("disk", sum(path.stat().st_size for path in files), unit="B", most=3e9)
    yield Row("share of training spent waiting for data", waiting, unit="", most=0.1)
    notes = f"{scores['bp']['count']:,} test digits at 20 dB"
    yield Row("mean MSE against BP's", ours, bp, notes, "", most=1 / 3)


def _pipeline(settings: Settings, count: int) -> dict[str, Usage]:
    """Generate `count` training scenes, train on them for an epoch, and score on them."""
    folder = settings.scratch / str(count)
    shared = [f"data_dir={settings.scratch / 'data'}", f"data.seed={SEED}", "device=cpu"]
    shared += [f"data.train={count}", f"data.val={BATCH}", f"data.test={BATCH}"]
    shared += [f"geometry.{name}={getattr(settings.geometry, name)}" for name in ("size", "pixels")]
    jobs = {
        "generate": ["splits=train"],
        "train": ["loss=current", "trainer.epochs=1"],
        "evaluate": [f"checkpoint={folder / 'train/model.ckpt'}", "split=train", "test_snr=20"],
    }
    usages = {
        name: command(name, *shared, *options, f"output={folder / name}")
        for name, options in jobs.items()
    }

    def until(name: str, last: Path) -> float:
        """From the job's first file to the last that it writes before drawing its figure."""
        return last.stat().st_mtime - (folder / name / "run.json").stat().st_mtime

    shards = Path(_json(folder / "generate/sets.json")["folders"]["train"])
    usages["generate"].seconds = until("generate", shards / "manifest.json")
    usages["train"].seconds = _json(folder / "train/training_time.json")["seconds"]
    usages["evaluate"].seconds = until("evaluate", folder / "evaluate/scenes.csv")
    return usages


def _write_measurement(path: Path, geometry: isp.Geometry, chi: np.ndarray) -> None:
    field = isp.add_noise(geometry, isp.simulate(geometry, chi, 2).e_sca_mea, 20, SEED)
    names = ("wavelength", "size", "pixels", "sources", "receivers")
    contents = {name: getattr(geometry, name) for name in names}
    axes = "frequency, " * geometry.multifrequency + "source, receiver"
    np.savez(path, e_sca=field, axes=axes, time_convention="physics", length_unit="m", **contents)


def _json(path: Path) -> Any:
    return json.loads(path.read_text())
