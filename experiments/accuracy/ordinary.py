"""The default solver on ordinary problems: how often it is wrong, and whether it knows."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import isp
from experiments.accuracy import problems
from experiments.accuracy.problems import RIGHT, WRONG, Case, contrast_error
from experiments.accuracy.runs import Runs

UNTUNED_SEEDS = range(1000, 1128)  # constants were chosen on seeds under 400


def outcome(case: Case) -> dict[str, Any]:
    """The time includes the verdict. `within`, `std` and `miss` are sums over objects' cells."""
    started = time.perf_counter()
    result = isp.reconstruct(case.geometry, case.e_sca_mea)
    trusted, seconds = bool(result.trusted), time.perf_counter() - started
    objects = ~np.isclose(case.eps_r, case.geometry.eps_background)
    miss, std = abs(result.eps_r - case.eps_r)[objects], result.std[objects]
    sums = {"cells": len(std), "within": sum(miss <= 2 * std), "std": sum(std), "miss": sum(miss)}
    error = contrast_error(result.chi, case)
    return {"kind": case.kind, "error": error, "trusted": trusted, "seconds": seconds} | sums


def counts(cases: Iterable[Case]) -> Iterator[dict[str, str]]:
    table = pd.DataFrame(map(outcome, cases))
    for kind, rows in [*table.groupby("kind"), ("all", table)]:
        right, wrong, trusted = rows.error <= RIGHT, rows.error > WRONG, rows[rows.trusted].sum()
        yield {
            "kind": f"{kind}",
            "problems": f"{len(rows)}",
            "right": f"{right.sum()}",
            "of those, trusted": f"{(right & rows.trusted).sum()}",
            "wrong": f"{wrong.sum()}",
            "of those, still trusted": f"{(wrong & rows.trusted).sum()}",
            "median error": f"{rows.error.median():.2f}",
            "within 2 std": f"{trusted.within / max(trusted.cells, 1):.0%}",
            "std / error": f"{trusted['std'] / (trusted.miss or 1):.1f}",
            "mean time": f"{rows.seconds.mean():.1f} s",
        }


def suite(runs: Runs) -> Iterator[dict[str, str]]:
    return counts(problems.suite(runs.public / "suite.h5"))


def generated(runs: Runs) -> Iterator[dict[str, str]]:
    return counts(map(problems.generated, UNTUNED_SEEDS))


def phaseless(runs: Runs) -> Iterator[dict[str, str]]:
    """The suite's `moderate` problems, with their phase and from the magnitude of E_tot alone."""
    cases = [case for case in problems.suite(runs.public / "suite.h5") if case.kind == "moderate"]
    magnitudes = [
        case._replace(
            kind="without phase",
            geometry=case.geometry.replace(phaseless=True),
            e_sca_mea=abs(isp.total_field(case.geometry, case.e_sca_mea)),
        )
        for case in cases
    ]
    return (row for row in counts(cases + magnitudes) if row["kind"] != "all")


def strong_austria(runs: Runs) -> Iterator[dict[str, str]]:
    for eps_r in np.arange(2, 6.5, 0.5):
        found = outcome(problems.austria(eps_r))
        yield {
            "eps_r": f"{eps_r:g}",
            "contrast error": f"{found['error']:.2f}",
            "trusted": "yes" if found["trusted"] else "no",
            "time": f"{found['seconds']:.1f} s",
        }
