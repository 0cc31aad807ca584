import numpy as np
import pandas as pd
import pytest
from scipy import stats

from isp.report.comparison import compare, readable
from isp.report.intervals import interval


def rows(solver, mse, **more):
    return pd.DataFrame(
        {"solver": solver, "test_snr": 20.0, "scene": range(len(mse)), "mse": mse, **more}
    )


def test_differences_are_paired_over_the_scenes_in_common():
    rng = np.random.default_rng(0)
    slow = rng.random(30)
    fast = np.r_[slow, rng.random(5)] - 0.05 + rng.normal(0, 0.01, 35)
    table = compare(pd.concat([rows("slow", slow), rows("fast", fast)[::-1]]), ["mse"])
    low, high = stats.ttest_rel(fast[:30], slow).confidence_interval()
    row = table.iloc[1]
    assert (list(table.solver), list(table.scenes)) == (["slow", "fast"], [30, 35])
    assert (row.mse_difference, row.mse_difference_ci95) == pytest.approx(
        ((low + high) / 2, (high - low) / 2)
    )
    assert (row.mse_mean, row.mse_median, row.mse_std) == pytest.approx(
        (fast.mean(), np.median(fast), fast.std(ddof=1))
    )
    assert list(readable(table)["MSE minus slow's"]) == [
        "",
        f"{row.mse_difference:.3f} ± {row.mse_difference_ci95:.3f}",
    ]


@pytest.mark.parametrize(("reference", "sign"), [("bp", 1), ("net", -1)])
def test_an_untrained_solver_meets_each_seed_of_a_trained_one(reference, sign):
    seeds = [rows("net", np.arange(4) + gap, seed=seed) for seed, gap in enumerate([0.1, 0.2, 0.6])]
    table = compare(pd.concat([rows("bp", np.arange(4.0), seed=0), *seeds]), ["mse"], reference)
    (row,) = table.dropna().itertuples()
    high = stats.ttest_1samp([0.1, 0.2, 0.6], 0).confidence_interval().high
    assert (row.mse_difference, row.mse_difference_ci95) == pytest.approx((sign * 0.3, high - 0.3))


def test_one_seed_gives_the_paired_t_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 12))
    ours = interval(pd.DataFrame(a) - pd.DataFrame(b[:9]))  # as when BIM has fewer scenes
    expected = stats.ttest_rel(a[:9], b[:9]).confidence_interval()
    assert ours[1:] == pytest.approx((*expected, 9, 1))


def test_many_scenes_do_not_hide_the_spread_of_seeds():
    ours = interval(pd.DataFrame([[0.1, 0.2, 0.6]] * 2000))
    assert ours[1:3] == pytest.approx(stats.ttest_1samp([0.1, 0.2, 0.6], 0).confidence_interval())
    assert ours.sign == 0


@pytest.mark.parametrize("seed_spread", [0, 0.1, 1])
def test_intervals_cover_the_truth(seed_spread):
    rng = np.random.default_rng(0)
    draws = (
        rng.normal(size=(50, 1)) + rng.normal(0, seed_spread, 3) + rng.normal(size=(50, 3))
        for _ in range(300)
    )
    assert 0.9 < np.mean([interval(pd.DataFrame(table)).sign == 0 for table in draws]) < 0.995
