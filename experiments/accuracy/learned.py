"""The shipped network and the hybrid: their errors, their rivals, and where the gain comes from."""

from collections.abc import Iterator

import numpy as np

import isp
from experiments.accuracy.runs import Runs, mean_and_interval
from isp.data.results import read_arrays
from isp.scenes import Austria

SCENES, FINE_SCENES, SHARED_SCENES = 500, 200, 24
PAPERS_FOUR = ("contrast_clean", "contrast_5dB", "current_clean", "field_5dB")
SHORT_RECIPE = (
    "experiment=best",
    "data.train=2400",
    "data.val=32",
    "data.test=16",
    "model.widths=[32,48,64]",
    "batch_size=16",
    "trainer.epochs=3",
)
ABLATIONS = {
    "the recipe": [],
    "current loss": ["loss=current"],
    "field loss": ["loss=field"],
    "BP input": ["model_input=bp"],
    "AdamW": ["optimizer=adamw"],
    "no symmetries": ["augment=false"],
}


def _rows(runs: Runs) -> dict[str, list[str]]:
    return {
        "digits-20dB": [*runs.digits(SCENES), "test_snr=20"],
        "digits-5dB": [*runs.digits(SCENES), "test_snr=5"],
        "digits-fine": [*runs.digits(FINE_SCENES), "data.oversample=2", "test_snr=20"],
        "polygons": ["data=polygons", f"data.test={SCENES}", "test_snr=20"],
        "letters": ["data=letters", f"data.test={SCENES}", "test_snr=20"],
    }


def hybrid(runs: Runs) -> Iterator[dict[str, str]]:
    for name, options in _rows(runs).items():
        network, refined = (
            runs.evaluate(f"{solver}/{name}", f"solver={solver}", *options)
            for solver in ("network", "hybrid")
        )
        trusted = refined.trusted.astype(bool)
        yield {
            "scenes": f"{len(refined)} {name}",
            "network": mean_and_interval(network.mse),
            "hybrid": mean_and_interval(refined.mse),
            "median": f"{refined.mse.median():.4f}",
            "worst": f"{refined.mse.max():.2f}",
            "SSIM": mean_and_interval(refined.ssim),
            "trusted": f"{trusted.mean():.0%}",
            "MSE if trusted": f"{refined.mse[trusted].mean():.4f}",
        }


def austria(runs: Runs) -> Iterator[dict[str, str]]:
    """How many variations have each part's mean contrast within 20%, or within 0.05."""
    parts = Austria.masks(isp.Geometry.paper()).values()
    for solver in ("network", "hybrid"):
        options = ["data=austria", "data.scenes.vary=true", "test_snr=20", f"solver={solver}"]
        runs.evaluate(f"{solver}/austria", *options)
        maps = read_arrays(runs.output / solver / "austria" / "examples.h5")
        true, found = (
            np.array([maps[name].real[:, cells].mean(1) for cells in parts])
            for name in ("chi", f"{solver}/20.0")
        )
        right = (abs(found - true) <= np.maximum(0.2 * true, 0.05)).all(0)
        missed = [f"{'abc'[n // 5]} {Austria.VALUES[n % 5]:g}" for n in np.flatnonzero(~right)]
        yield {"solver": solver, "right": f"{right.sum()} of 15", "missed": ", ".join(missed)}


def rivals(runs: Runs) -> Iterator[dict[str, str]]:
    """On the same digits and noise. The slow classical solvers take only the first few."""
    few = [*runs.digits(SHARED_SCENES), "test_snr=20"]
    for solver in ("bp", "bim", "csi", "som", "gauss_newton"):
        scores = runs.evaluate(f"{solver}/few", f"solver={solver}", *few)
        yield {"solver": solver, "first digits": mean_and_interval(scores.mse)}
    solvers = {}
    for name in PAPERS_FOUR:
        study = ["+study=train", f"study/network={name}", "hydra.mode=RUN"]
        options = [*study, "geometry.kernel=corrected", f"data.scenes.folder={runs.mnist}"]
        solvers[name] = f"checkpoint={runs.train(f'{name}/training', *options)}"
    for name, choice in (solvers | {s: f"solver={s}" for s in ("network", "hybrid")}).items():
        high, low = (
            runs.evaluate(f"{name}/{row}", choice, *_rows(runs)[row])
            for row in ("digits-20dB", "digits-5dB")
        )
        yield {
            "solver": name,
            "first digits": mean_and_interval(high.mse[:SHARED_SCENES]),
            "20 dB": mean_and_interval(high.mse),
            "5 dB": mean_and_interval(low.mse),
        }


def ablation(runs: Runs) -> Iterator[dict[str, str]]:
    """One change at a time to a short run of the recipe, scored on validation digits."""
    base = None
    for label, changes in ABLATIONS.items():
        name = f"ablation/{label.replace(' ', '_')}"
        checkpoint = runs.train(name, *SHORT_RECIPE, f"data.folder={runs.mnist}", *changes)
        options = [f"checkpoint={checkpoint}", *runs.digits(SCENES, "val"), "test_snr=20"]
        scores = runs.evaluate(f"{name}/scores", *options)
        base = scores if base is None else base
        yield {
            "change": label,
            "MSE": mean_and_interval(scores.mse),
            "paired difference": mean_and_interval(scores.mse - base.mse),
            "SSIM": f"{scores.ssim.mean():.3f}",
        }


def refinement(runs: Runs) -> Iterator[dict[str, str]]:
    """The steps from the shipped network to the hybrid, on the first test digits at 20 dB."""
    options = [*runs.digits(96), "test_snr=20"]
    steps = {
        "one view": ["solver.views=1"],
        "eight views": [],
        "refined from one start": ["solver=hybrid", "solver.attempts=1"],
    }
    for label, changes in steps.items():
        scores = runs.evaluate(f"steps/{label.replace(' ', '_')}", *changes, *options)
        yield {"step": label, "MSE": mean_and_interval(scores.mse)}
    scores = runs.evaluate("hybrid/digits-20dB", "solver=hybrid", *_rows(runs)["digits-20dB"])
    yield {"step": "further starts", "MSE": mean_and_interval(scores.mse[:96])}
