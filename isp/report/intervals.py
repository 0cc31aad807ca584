"""Confidence intervals that cover both the choice of scenes and the luck of training."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats


class Interval(NamedTuple):
    mean: float
    low: float
    high: float
    scenes: int
    seeds: int

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is on that side of zero, and else 0."""
        return int(self.low > 0) - int(self.high < 0)


def interval(values: pd.DataFrame) -> Interval:
    """The mean of a table with a row a scene and a column a seed, and its 95% interval.

    All seeds meet the same scenes, so the cells are not independent. The squared standard error
    is that of the scenes' means plus that of the seeds' means, with Welch's degrees of freedom.
    Both terms hold the cells' own noise, so the interval errs on the wide side. One seed gives
    the t interval over scenes. Rows and columns that only one side of a difference had are dropped.
    """
    table = values.dropna(axis=1, how="all").dropna().to_numpy(float)
    if len(table) < 2 or not table.size:
        return Interval(table.mean() if table.size else np.nan, np.nan, np.nan, *table.shape)
    samples = [means for means in (table.mean(1), table.mean(0)) if len(means) > 1]
    variances = np.array([means.var(ddof=1) / len(means) for means in samples])
    half = 0.0
    if total := variances.sum():
        freedom = 1 / sum((variances / total) ** 2 / [len(means) - 1 for means in samples])
        half = stats.t.ppf(0.975, freedom) * np.sqrt(total)
    return Interval(table.mean(), table.mean() - half, table.mean() + half, *table.shape)
