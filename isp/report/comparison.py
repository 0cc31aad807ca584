"""One table that compares solvers on the same scenes, with paired intervals."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from isp.report.intervals import interval
from isp.report.tables import write_csv, write_latex

TITLES = {"mse": "MSE", "ssim": "SSIM", "relative_error": "relative error", "misfit": "misfit"}


def by_seed(scores: pd.DataFrame, measure: str) -> pd.DataFrame:
    """One solver's scores at one SNR, with a row a scene and a column a training seed."""
    seeded = scores if "seed" in scores else scores.assign(seed=0)
    return seeded.pivot(index="scene", columns="seed", values=measure)


def difference(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Scene by scene, and seed by seed. A solver with one column meets each seed of the other."""
    if theirs.shape[1] == 1:
        return ours.sub(theirs.iloc[:, 0], axis=0)
    return -difference(theirs, ours) if ours.shape[1] == 1 else ours - theirs


def compare(
    scores: pd.DataFrame, measures: Sequence[str], reference: str | None = None
) -> pd.DataFrame:
    """A row for each test SNR and solver, in the order in which they appear.

    Each measure has its mean, the half width `ci95` of that mean's 95% interval, and its median
    and standard deviation over scenes. Its `difference` is from the reference, over the scenes
    that both solved, with a `difference_ci95` of its own.

    Args:
        scores: as in scenes.csv. With a column `seed`, intervals cover training seeds too.
        reference: a solver's name; by default the first.
    """
    reference, rows = reference or scores.solver.iloc[0], []
    for snr, level in scores.groupby("test_snr", sort=False):
        for solver, own in level.groupby("solver", sort=False):
            row = {"test_snr": snr, "solver": solver, "scenes": own.scene.nunique()}
            row["reference"] = reference
            for measure in measures:
                values = by_seed(own, measure)
                mean, spread = interval(values), values.agg(["median", "std"]).mean(axis=1)
                statistics = {"mean": mean.mean, "ci95": mean.high - mean.mean, **spread}
                statistics |= {"difference": np.nan, "difference_ci95": np.nan}
                if solver != reference:
                    theirs = by_seed(level[level.solver == reference], measure)
                    gap = interval(difference(values, theirs))
                    statistics |= {"difference": gap.mean, "difference_ci95": gap.high - gap.mean}
                row |= {f"{measure}_{name}": value for name, value in statistics.items()}
            rows.append(row)
    return pd.DataFrame(rows)


def readable(comparison: pd.DataFrame, spread: bool = True) -> pd.DataFrame:
    """A comparison as text, with each interval beside its mean; `spread` adds median and std."""
    levels = ["none" if np.isinf(snr) else f"{snr:g} dB" for snr in comparison.test_snr]
    text = {"noise": levels, "solver": comparison.solver, "scenes": comparison.scenes}
    for measure, title in TITLES.items():
        if f"{measure}_mean" not in comparison:
            continue
        own = comparison.filter(regex=f"^{measure}_")
        own.columns = own.columns.str.removeprefix(f"{measure}_")
        # Three significant digits of the smallest mean, and as many decimals throughout.
        least = max(own["mean"].abs().min(), 1e-6)
        cell = f"{{:.{max(2 - int(np.floor(np.log10(least))), 1)}f}}".format
        text[title] = [_with_interval(cell, *pair) for pair in own[["mean", "ci95"]].to_numpy()]
        for name in ("median", "std") if spread else ():
            text[f"{title} {name}"] = own[name].map(cell, na_action="ignore").fillna("")
        gaps = own[["difference", "difference_ci95"]].to_numpy()
        text[f"{title} minus {comparison.reference.iloc[0]}'s"] = [
            "+" * bool(gap >= 0) + _with_interval(cell, gap, half) for gap, half in gaps
        ]
    return pd.DataFrame(text)


def write_comparison(stem: Path, comparison: pd.DataFrame, spread: bool = False) -> None:
    """STEM.csv with every number in full, and STEM.tex as `readable` gives it."""
    write_csv(stem.with_suffix(".csv"), comparison)
    write_latex(stem.with_suffix(".tex"), readable(comparison, spread))


def _with_interval(cell: Callable[[float], str], mean: float, half: float) -> str:
    return " ± ".join(cell(value) for value in (mean, half) if not np.isnan(value))
