"""The paper's claims, each as paired differences that it says are positive."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from experiments.paper.results import (
    AUSTRIA,
    CLASSICAL,
    NETWORKS,
    SNRS,
    UNDIVIDED,
    NotRun,
    Results,
)
from isp.report.intervals import Interval, interval
from isp.scenes import Austria

type Error = Callable[[str, str, float], pd.DataFrame]  # of (scenes, method, SNR); lower is better
type Margins = dict[str, pd.DataFrame]

CLEAN, NOISY, CURRENT, FIELD = NETWORKS
LOW_CONTRAST = 0.5  # a polygon scene's largest |chi|
LOW, HIGH = Austria.VALUES[:2], Austria.VALUES[-2:]


class Claim(NamedTuple):
    text: str
    margins: Callable[[Results, str], Margins]  # for one of the measures
    measures: Sequence[str] = ("mse", "ssim")


def error(results: Results, measure: str) -> Error:
    sign = -1 if measure == "ssim" else 1
    return lambda scenes, method, snr: sign * results.get(scenes, method, snr, measure)


def beats(
    winners: Sequence[str],
    losers: Sequence[str],
    snrs: Sequence[float],
    results: Results,
    measure: str,
    scenes: str = "digits",
) -> Margins:
    of = partial(error(results, measure), scenes)
    return {
        f"{winner} over {loser} at {snr} dB": of(loser, snr) - of(winner, snr)
        for snr in snrs
        for winner in winners
        for loser in losers
        if loser != winner
    }


def underestimate(results: Results, measure: str) -> Margins:
    return {
        f"{method} at {snr} dB": results.get("digits", method, snr, measure)
        for method in CLASSICAL
        for snr in SNRS
    }


def noise_sensitivity(results: Results, measure: str) -> Margins:
    of = partial(error(results, measure), "digits")
    current, field = (of(method, 5) - of(method, 20) for method in (CURRENT, FIELD))
    return {f"{CURRENT}'s loss from 20 to 5 dB, less {FIELD}'s": current - field}


def weak_polygons(results: Results, measure: str) -> Margins:
    weak = results.get("polygons", "bp", 20, "max_contrast") < LOW_CONTRAST
    margins = beats(["bp"], NETWORKS, [20], results, measure, "polygons")
    return {name: margin.where(weak) for name, margin in margins.items()}


def training_set(results: Results, measure: str) -> Margins:
    """Digit n and polygon scene n are independent, so pairing them neither helps nor harms."""
    of = error(results, measure)
    digits, polygons = (of(s, CLEAN, 20) - of(s, CURRENT, 20) for s in ("digits", "polygons"))
    return {f"{CURRENT}'s lead over {CLEAN} on digits, less on polygons": digits - polygons}


def mismatch(kind: str, results: Results, measure: str) -> Margins:
    of = partial(error(results, measure), "digits")
    margins: Margins = {}
    for loss in ("contrast", "field"):
        quiet, noisy = f"{loss}_20dB", f"{loss}_5dB"
        at_5, at_20 = of(quiet, 5) - of(noisy, 5), of(noisy, 20) - of(quiet, 20)
        margins |= {
            "fails": {f"{noisy} over {quiet} at 5 dB": at_5},
            "cheaper": {f"{loss}: the cost of a mismatch at 5 dB, less at 20 dB": at_5 - at_20},
            "survives": {f"{noisy} at 20 dB over itself at 5 dB": of(noisy, 5) - of(noisy, 20)},
        }[kind]
    return margins


def field_under_mismatch(results: Results, measure: str) -> Margins:
    trained_at_20 = beats(["field_20dB"], ["contrast_20dB"], [5], results, measure)
    return trained_at_20 | beats([FIELD], [NOISY], [20], results, measure)


def dividing(results: Results, measure: str) -> Margins:
    current = beats(UNDIVIDED[:1], [CURRENT], [20], results, measure)
    return current | beats(UNDIVIDED[1:], [FIELD], [5], results, measure)


def austria(kind: str, results: Results, measure: str) -> Margins:
    return {method: _austria(results, method)[kind] for method in AUSTRIA}


def _austria(results: Results, method: str) -> Margins:
    """Differences of the parts' relative errors, with a row for each case in place of a scene."""

    def of(part: str, variation: int, values: Sequence[float]) -> pd.DataFrame:
        scenes = [variation * len(Austria.VALUES) + Austria.VALUES.index(v) for v in values]
        return results.get("austria", method, 20, part).loc[scenes]

    cases = [(part, n) for n, parts in enumerate(Austria.VARIED) for part in parts]
    left, right, annulus = (of(part, 0, Austria.VALUES) for part in ("left", "right", "annulus"))
    weaker = [of("left", 2, LOW) - of("right", 2, LOW), of("right", 2, HIGH) - of("left", 2, HIGH)]
    return {
        "contrast": pd.DataFrame(
            [of(*case, LOW).mean() - of(*case, HIGH).mean() for case in cases]
        ),
        "neighbour": pd.concat(weaker),
        "size": (left + right) / 2 - annulus,
    }


PARTS = ["part error"]
CLAIMS = (
    Claim("Current is the best network at 20 dB", partial(beats, [CURRENT], NETWORKS, [20])),
    Claim("Field is the best network at 5 dB", partial(beats, [FIELD], NETWORKS, [5])),
    Claim("At 20 dB, contrast-clean beats contrast-noisy", partial(beats, [CLEAN], [NOISY], [20])),
    Claim("At 5 dB, contrast-noisy beats contrast-clean", partial(beats, [NOISY], [CLEAN], [5])),
    Claim("At 5 dB, current beats contrast-clean", partial(beats, [CURRENT], [CLEAN], [5])),
    Claim("Current is more sensitive to noise than field", noise_sensitivity),
    Claim("The networks beat BP and BIM", partial(beats, NETWORKS, CLASSICAL, SNRS)),
    Claim("BP and BIM underestimate the permittivity", underestimate, ["shortfall"]),
    Claim(
        "At 20 dB, field leaves fewer artefacts than the contrast loss",
        partial(beats, [FIELD], [CLEAN, NOISY], [20]),
        ["background"],
    ),
    Claim(
        "At 5 dB, field leaves fewer artefacts than current",
        partial(beats, [FIELD], [CURRENT], [5]),
        ["background"],
    ),
    Claim(
        "On polygons, current is the best network at 20 dB",
        partial(beats, [CURRENT], NETWORKS, [20], scenes="polygons"),
    ),
    Claim(
        "On polygons, field is the best network at 5 dB",
        partial(beats, [FIELD], NETWORKS, [5], scenes="polygons"),
    ),
    Claim("All networks do poorly (worse than BP) on low-contrast polygons", weak_polygons),
    Claim("Current depends more on the training set than contrast-clean", training_set),
    Claim("Training at 20 dB does not survive a test at 5 dB", partial(mismatch, "fails")),
    Claim("Training at 5 dB suffers less from a mismatch", partial(mismatch, "cheaper")),
    Claim("Training at 5 dB survives: it scores better at 20 dB", partial(mismatch, "survives")),
    Claim("Field copes with a mismatch better than contrast-noisy", field_under_mismatch),
    Claim("Austria: low contrast is lost before high", partial(austria, "contrast"), PARTS),
    Claim("Austria: of two disks, the weaker is lost first", partial(austria, "neighbour"), PARTS),
    Claim("Austria: small parts are lost before large", partial(austria, "size"), PARTS),
    Claim(
        "Undivided, current is the best network at 20 dB",
        partial(beats, UNDIVIDED[:1], [CLEAN, NOISY, *UNDIVIDED], [20]),
    ),
    Claim(
        "Undivided, field is the best network at 5 dB",
        partial(beats, UNDIVIDED[1:], [CLEAN, NOISY, *UNDIVIDED], [5]),
    ),
    Claim("The undivided losses' larger step helps (our question)", dividing),
)


def verdict(margins: Iterable[Interval]) -> str:
    """On the claim that every margin is positive."""
    signs = {margin.sign for margin in margins}
    return "contradicted" if -1 in signs else "holds" if signs == {1} else "not shown"


def judge(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A verdict for each claim and measure, and the comparisons that the verdicts rest on."""
    verdicts, comparisons = [], []
    for number, claim in enumerate(CLAIMS, 1):
        for measure in claim.measures:
            row = {"no.": number, "claim": claim.text, "measure": measure}
            try:
                margins = {k: interval(v) for k, v in claim.margins(results, measure).items()}
            except NotRun:
                verdicts.append(row | {"verdict": "not run"})
                continue
            name, least = min(margins.items(), key=lambda item: (item[1].sign, item[1].mean))
            row |= {"verdict": verdict(margins.values()), "weakest comparison": name}
            verdicts.append(row | {"margin": least.mean, "low": least.low, "high": least.high})
            comparisons += [
                {"no.": number, "measure": measure, "comparison": name, **margin._asdict()}
                for name, margin in margins.items()
            ]
    return pd.DataFrame(verdicts), pd.DataFrame(comparisons).rename(columns={"mean": "margin"})
