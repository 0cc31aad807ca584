"""The shipped network and the hybrid: their errors, their rivals, and where the gain comes from."""

import json
from collections.abc import Iterator, Sequence

import h5py
import numpy as np

import isp
from experiments.accuracy.runs import Runs, mean_and_interval
from isp.scenes import Austria

SCENES, SHARED_SCENES = 500, 24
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
SMALL_CORRECTOR = (
    "experiment=corrector",
    *("geometry.size=0.21", "geometry.pixels=32"),
    *("geometry.sources.count=20", "geometry.receivers.count=20"),
    *("data.train=1200", "data.val=8", "data.test=8"),
    *("model.widths=[32,48]", "trainer.epochs=1"),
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
    many, few = runs.scenes, runs.scenes * 2 // 5
    rigs = {
        f"digits-{sources}x{receivers}": [
            *(*runs.digits(few), "test_snr=20"),
            *(f"geometry.sources.count={sources}", "geometry.sources.radius=0.45"),
            *(f"geometry.receivers.count={receivers}", "geometry.receivers.radius=0.6"),
        ]
        for sources, receivers in ((40, 60), (24, 48), (16, 32))
    }
    return {
        "digits-20dB": [*runs.digits(many), "test_snr=20"],
        "digits-5dB": [*runs.digits(many), "test_snr=5"],
        "digits-fine": [*runs.digits(few), "data.oversample=2", "test_snr=20"],
        "polygons": ["data=polygons", f"data.test={many}", "test_snr=20"],
        "letters": ["data=letters", f"data.test={many}", "test_snr=20"],
    } | rigs


def hybrid(runs: Runs) -> Iterator[dict[str, str]]:
    for name, options in _rows(runs).items():
        scores = runs.evaluate(f"hybrid/{name}", "solver=hybrid", *options)
        trusted = scores.trusted.astype(bool)
        timing = json.loads((runs.output / "hybrid" / name / "timing.json").read_bytes())
        yield {
            "scenes": f"{len(scores)} {name}",
            "MSE": mean_and_interval(scores.mse),
            "median": f"{scores.mse.median():.4f}",
            "SSIM": f"{scores.ssim.mean():.3f}",
            "trusted": f"{trusted.mean():.0%}",
            "MSE if trusted": f"{scores.mse[trusted].mean():.4f}",
            "time": f"{timing['seconds_per_scene']['hybrid']:.1f} s",
        }


def austria(runs: Runs) -> Iterator[dict[str, str]]:
    """How many variations have each part's mean contrast within 20%, or within 0.05."""
    parts = Austria.masks(isp.Geometry.paper()).values()
    for solver in ("network", "hybrid"):
        options = ["data=austria", "data.scenes.vary=true", "test_snr=20", f"solver={solver}"]
        runs.evaluate(f"{solver}/austria", *options)
        with h5py.File(runs.output / solver / "austria" / "examples.h5") as maps:
            true, found = (
                np.array([maps[name][()].real[:, cells].mean(1) for cells in parts])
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
    recipe = (*SHORT_RECIPE, f"data.folder={runs.mnist}")
    return _paired(runs, "ablation", recipe, ABLATIONS, runs.digits(SCENES, "val"))


def corrector_losses(runs: Runs) -> Iterator[dict[str, str]]:
    """A small corrector from scratch under each loss, scored on validation digits."""
    losses = {name: [f"loss={name}"] for name in ("contrast", "current", "field", "root")}
    return _paired(runs, "corrector", SMALL_CORRECTOR, losses, ["split=val", "data.val=200"])


def _paired(
    runs: Runs, folder: str, recipe: Sequence[str], changes: dict[str, list[str]], scenes: list[str]
) -> Iterator[dict[str, str]]:
    """Train the recipe with each change, and compare it with the first on the same scenes."""
    base = None
    for label, options in changes.items():
        name = f"{folder}/{label.replace(' ', '_')}"
        checkpoint = runs.train(name, *recipe, *options)
        scores = runs.evaluate(f"{name}/scores", f"checkpoint={checkpoint}", *scenes, "test_snr=20")
        base = scores if base is None else base
        yield {
            "change": label,
            "MSE": mean_and_interval(scores.mse),
            "paired difference": mean_and_interval(scores.mse - base.mse),
            "SSIM": f"{scores.ssim.mean():.3f}",
        }
