"""Score solvers on the same scenes and the same noise, and write the results."""

import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from numpy.typing import NDArray
from tqdm.auto import tqdm

from isp import checks
from isp.data.measurement_set import MeasurementSet
from isp.data.results import write_arrays
from isp.data.scene_set import SceneSet
from isp.files import write_json
from isp.metrics import METRICS, score, summarise
from isp.physics.incident import total_field
from isp.physics.noise import add_noise
from isp.reconstruction import reconstruct
from isp.report.comparison import compare, readable, write_comparison
from isp.report.figures import save_figure, scene_grid
from isp.report.tables import write_csv
from isp.report.tracking import Tracker
from isp.solvers import Solver

SCORE_FILES = ("scenes.csv", "examples.h5", "examples.png", "timing.json", "metrics.json")
COMPARISON_FILES = ("comparison.csv", "comparison.tex", "examples.pdf")
BATCH = {"cpu": 64, "cuda": 256}
KEPT, SHOWN = 16, 5  # the first scenes, whose images are stored and drawn


class Scores:
    """Runs the solvers. A scene's noise depends on `noise_seed` and its index alone.

    Args:
        verdict: whether to judge the images whose misfit is stated.

    Attributes:
        table: a row for each solver, test SNR and scene. Without a truth, the score is the misfit.
        examples: the first scenes' maps, by solver and test SNR.
    """

    def __init__(
        self,
        solvers: Mapping[str, Solver],
        scenes: SceneSet | MeasurementSet,
        snr: Any,
        noise_seed: int,
        device: torch.device,
        verdict: bool = True,
    ) -> None:
        self.solvers, self.scenes, self.verdict = solvers, scenes, verdict
        self.levels = list(dict.fromkeys(checks.listed(snr)))
        self.measures = METRICS if scenes.has_truth else ("misfit",)
        self.seconds = defaultdict[str, float](float)
        self.examples: dict[tuple[str, float | None], NDArray] = {}
        tables, size = [], BATCH.get(device.type, KEPT)
        for start in tqdm(range(0, len(scenes), size), "Testing", unit="batch", delay=1):
            indices = range(len(scenes))[start : start + size]
            clean = scenes.read("e_sca_mea", indices).to(device)
            chi = scenes.read("chi", indices).to(device) if scenes.has_truth else None
            for level in self.levels:
                measured = add_noise(scenes.geometry, clean, level, noise_seed, first=start)
                if scenes.has_truth and scenes.geometry.phaseless:
                    measured = total_field(scenes.geometry, measured).abs()
                tables += [self._rows(name, level, indices, measured, chi) for name in solvers]
        order = {name: place for place, name in enumerate(solvers)}
        table = pd.concat(tables, ignore_index=True)
        self.table = table.sort_values("solver", key=lambda names: names.map(order), kind="stable")

    def _rows(
        self,
        name: str,
        level: float | None,
        indices: range,
        measured: torch.Tensor,
        chi: torch.Tensor | None,
    ) -> pd.DataFrame:
        started = time.perf_counter()
        result = reconstruct(self.scenes.geometry, measured, self.solvers[name])
        maps = result.chi.numpy(force=True)
        self.seconds[name] += time.perf_counter() - started
        self.examples.setdefault((name, level), maps[:KEPT])
        columns = {}
        if chi is not None:
            columns = score(result.chi, chi) | {"max_contrast": chi.abs().amax((1, 2))}
        columns["converged"] = result.converged
        if result.judged or chi is None:
            columns["misfit"] = result.misfit
            if self.verdict:
                columns["trusted"] = result.trusted
        keys = {"solver": name, "test_snr": _decibels(level), "scene": indices}
        return pd.DataFrame(keys | {k: v.numpy(force=True) for k, v in columns.items()})

    def summaries(self) -> list[dict[str, Any]]:
        groups, scenes = self.table.groupby(["solver", "test_snr"]), self.scenes
        return [
            {"solver": name, "test_snr": level, "scenes": scenes.name, "count": len(scenes)}
            | {m: summarise(groups.get_group((name, _decibels(level)))[m]) for m in self.measures}
            for level in self.levels
            for name in self.solvers
        ]

    def write(self, folder: Path, tracker: Tracker, comparing: bool = False) -> None:
        """`SCORE_FILES` and, if `comparing`, `COMPARISON_FILES`; and a summary to the terminal."""
        write_csv(folder / "scenes.csv", self.table)
        self._write_examples(folder, ("png", "pdf") if comparing else ("png",))
        count = len(self.scenes) * len(self.levels)
        per_scene = {name: total / count for name, total in self.seconds.items()}
        write_json(folder / "timing.json", {"seconds_per_scene": per_scene})
        results, lines = self.summaries(), []
        if comparing:
            comparison = compare(self.table, self.measures)
            write_comparison(folder / "comparison", comparison)
            lines.append(readable(comparison, spread=False).to_string(index=False))
        for row in () if comparing else results:
            means = ", ".join(f"{measure} {row[measure]['mean']:.4f}" for measure in self.measures)
            lines.append(f"{row['solver']:>12} at {_decibels(row['test_snr'])} dB: mean {means}")
        main = None if comparing else list(self.solvers)[-1]
        tracker.results(main, results, self.table, folder / "examples.png")
        write_json(folder / "metrics.json", {"results": results})
        print(*lines, f"Results: {folder}", sep="\n")

    def _write_examples(self, folder: Path, formats: tuple[str, ...]) -> None:
        arrays, rows = {}, {}
        if self.scenes.has_truth:
            first = range(len(self.scenes))[:KEPT]
            arrays["chi"] = rows["truth"] = self.scenes.read("chi", first).numpy()
        for (name, level), maps in self.examples.items():
            arrays[f"{name.replace('/', '|')}/{_decibels(level)}"] = maps
            if level in self.levels[:3]:
                rows[f"{name}, {'no added noise' if level is None else f'{level:g} dB'}"] = maps
        write_arrays(folder / "examples.h5", arrays)
        figure = scene_grid({k: maps[:SHOWN] for k, maps in rows.items()}, self.scenes.geometry)
        for suffix in formats:
            save_figure(figure, folder / f"examples.{suffix}")


def _decibels(snr: float | None) -> float:
    return float("inf") if snr is None else float(snr)
