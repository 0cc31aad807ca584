"""Score a solver beside BP on a test set, and write the results."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from tqdm.auto import tqdm

from isp import checks
from isp.data.results import write_arrays
from isp.data.scene_set import SceneSet
from isp.files import write_json
from isp.metrics import METRICS, score, summarise
from isp.physics.noise import add_noise
from isp.report.figures import save_figure, scene_grid
from isp.report.tables import write_csv
from isp.report.tracking import Tracker
from isp.solvers import BP, Solver
from isp.solvers.reconstruct import reconstruct

SCORE_FILES = ("scenes.csv", "examples.h5", "examples.png", "timing.json", "metrics.json")
BATCH = 16
KEPT, SHOWN = 16, 5  # the first scenes, whose images are stored and drawn


def score_solver(
    name: str,
    solver: Solver,
    scenes: SceneSet,
    snr: Any,
    noise_seed: int,
    device: torch.device,
    folder: Path,
    tracker: Tracker,
) -> None:
    """A scene's noise depends on `noise_seed` and its index alone, so all solvers meet the same."""
    levels = list(dict.fromkeys(checks.listed(snr)))
    solvers = {"bp": BP()} | {name: solver}
    tables, seconds = [], defaultdict[str, float](float)
    examples: dict[str, Tensor] = {"chi": scenes.read("chi", range(len(scenes))[:KEPT])}
    for start in tqdm(range(0, len(scenes), BATCH), f"Testing {name}", unit="batch", delay=1):
        indices = range(len(scenes))[start : start + BATCH]
        chi, clean = (scenes.read(array, indices).to(device) for array in ("chi", "e_sca_mea"))
        for level in levels:
            measured = add_noise(scenes.geometry, clean, level, noise_seed, first=start)
            for label, method in solvers.items():
                started = time.perf_counter()
                result = reconstruct(scenes.geometry, measured, method)
                chi_hat = result.chi.cpu()
                seconds[label] += time.perf_counter() - started
                columns = score(result.chi, chi) | {"max_contrast": chi.abs().amax((1, 2))}
                columns |= {"converged": result.converged}
                if result.judged:
                    columns |= {"misfit": result.misfit, "trusted": result.trusted}
                keys = {"solver": label, "test_snr": _level(level), "scene": indices}
                tables.append(pd.DataFrame(keys | {k: v.cpu().numpy() for k, v in columns.items()}))
                if start == 0:
                    examples[f"{label}/{_level(level)}"] = chi_hat[:KEPT]

    table = pd.concat(tables, ignore_index=True).sort_values("solver", kind="stable")
    results: list[dict[str, Any]] = [
        {"solver": label, "test_snr": level, "scenes": scenes.name, "count": len(scenes)}
        | {metric: summarise(rows[metric]) for metric in METRICS}
        for level in levels
        for label in solvers
        for rows in [table[(table.solver == label) & (table.test_snr == _level(level))]]
    ]
    pictures = {"truth": examples["chi"]} | {
        f"{label}, {'no noise' if level is None else f'{level:g} dB'}": examples[
            f"{label}/{_level(level)}"
        ]
        for level in levels[:3]
        for label in solvers
    }
    write_csv(folder / "scenes.csv", table)
    write_arrays(folder / "examples.h5", {key: maps.numpy() for key, maps in examples.items()})
    grid = scene_grid({k: maps[:SHOWN].numpy() for k, maps in pictures.items()}, scenes.geometry)
    save_figure(grid, folder / "examples.png")
    per_scene = {label: total / len(scenes) / len(levels) for label, total in seconds.items()}
    write_json(folder / "timing.json", {"seconds_per_scene": per_scene})
    tracker.results(name, results, table, folder / "examples.png")
    write_json(folder / "metrics.json", {"results": results})

    for row in results:
        scores = ", ".join(f"{metric} {row[metric]['mean']:.4f}" for metric in METRICS)
        print(f"{row['solver']:>12} at {_level(row['test_snr'])} dB: mean {scores}")
    print(f"Results: {folder}")


def _level(snr: float | None) -> float:
    return float("inf") if snr is None else float(snr)
