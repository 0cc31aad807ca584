"""The studies' tables."""

from collections.abc import Sequence

import pandas as pd

from experiments.paper.results import AUSTRIA, SNRS, Results
from isp.scenes import Austria

STATISTICS = ["mean", "median", "std"]


def statistics(results: Results, scenes: str, methods: Sequence[str]) -> pd.DataFrame:
    """As in Table 1: statistics over scenes, each then averaged over the seeds."""
    rows = []
    for snr in SNRS:
        for method in methods:
            row: dict[str, str | float] = {"test SNR (dB)": snr, "solver": method}
            for measure in ("mse", "ssim"):
                values = results.get(scenes, method, snr, measure)
                row["scenes"] = len(values)
                summary = values.agg(STATISTICS).mean(axis=1)
                row |= {f"{measure.upper()} {name}": summary[name] for name in STATISTICS}
            rows.append(row)
    return pd.DataFrame(rows)


def austria_parts(results: Results) -> pd.DataFrame:
    """Each part's relative error, averaged over the seeds."""
    cases = [(name, value) for name in "abc" for value in Austria.VALUES]
    errors = {
        f"{method}, {part}": results.get("austria", method, 20, part).mean(axis=1)
        for method in AUSTRIA
        for part in ("left", "right", "annulus")
    }
    return pd.DataFrame(cases, columns=["set", "permittivity"]).assign(**errors)
