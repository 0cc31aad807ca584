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
        counts = {method: len(results.get(scenes, method, snr, "mse")) for method in methods}
        for method, count in counts.items():
            if method == "bim" and count < counts.get("bp", 0):  # so that BIM has a fair neighbour
                rows.append(_row(results, scenes, "bp", snr, count))
            rows.append(_row(results, scenes, method, snr, count))
    return pd.DataFrame(rows)


def _row(results: Results, scenes: str, method: str, snr: float, count: int) -> dict:
    row = {"test SNR (dB)": snr, "solver": method, "scenes": count}
    for measure in ("mse", "ssim"):
        summary = results.get(scenes, method, snr, measure)[:count].agg(STATISTICS).mean(axis=1)
        row |= {f"{measure.upper()} {name}": summary[name] for name in STATISTICS}
    return row


def austria_parts(results: Results) -> pd.DataFrame:
    """Each part's relative error, averaged over the seeds."""
    cases = [(name, value) for name in "abc" for value in Austria.VALUES]
    errors = {
        f"{method}, {part}": results.get("austria", method, 20, part).mean(axis=1)
        for method in AUSTRIA
        for part in ("left", "right", "annulus")
    }
    return pd.DataFrame(cases, columns=["set", "permittivity"]).assign(**errors)
