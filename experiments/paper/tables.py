"""The studies' tables."""

from collections.abc import Sequence

import pandas as pd

from experiments.paper.results import AUSTRIA, SNRS, Results
from isp.report.comparison import compare
from isp.scenes import Austria


def statistics(
    results: Results, scenes: str, methods: Sequence[str], reference: str
) -> pd.DataFrame:
    """As in Table 1, by the code of `isp.evaluate solvers=[...]`."""
    rows = pd.concat([results.rows(scenes, method, snr) for snr in SNRS for method in methods])
    return compare(rows.assign(solver=rows.method), ("mse", "ssim"), reference)


def austria_parts(results: Results) -> pd.DataFrame:
    """Each part's relative error, averaged over the seeds."""
    cases = [(name, value) for name in "abc" for value in Austria.VALUES]
    errors = {
        f"{method}, {part}": results.get("austria", method, 20, part).mean(axis=1)
        for method in AUSTRIA
        for part in ("left", "right", "annulus")
    }
    return pd.DataFrame(cases, columns=["set", "permittivity"]).assign(**errors)
