"""Every loss and model, each as one change to the same run; and learning with no truth."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import isp
from experiments.accuracy.runs import Runs, mean_and_interval
from isp.scenes import Digits

BASE = ("model=small", "optimizer=adamw", "trainer.epochs=20")
QUICKLY = "trainer.precision=auto"  # bfloat16 where the processor has it, for the longer runs
CHANGES = {
    "default": [],
    "current": ["loss=current"],
    "field": ["loss=field", QUICKLY],
    "measurement": ["loss=measurement", "loss.truth_weight=10", QUICKLY],
    "unrolled": ["model=unrolled"],
    "residual": ["model=residual", "model_input=sources", QUICKLY],
    "paper": ["model=paper", QUICKLY],
    "dominant_current": ["model_input=dominant_current", QUICKLY],
    "three_frequencies": ["geometry.wavelength=[0.075,0.15,0.3]", "data.volume_fields=[]"],
}
WEAK, FILES, SNR = (1, 1.5), 1250, 20  # eps_r; of which 1,000 train; dB


def ideas(runs: Runs) -> Iterator[dict[str, str]]:
    """Each run's own test: the same 2,000 digits at 20 dB."""
    default = None
    for name, changes in CHANGES.items():
        folder = runs.train(f"ideas/{name}", *_with_base(changes)).parent
        scores = pd.read_csv(folder / "scenes.csv").query("solver == 'network'").set_index("scene")
        default = scores if default is None else default
        yield {
            "change": " ".join(changes) or "none",
            "MSE": mean_and_interval(scores.mse),
            "paired difference": mean_and_interval(scores.mse - default.mse),
            "SSIM": f"{scores.ssim.mean():.2f}",
        }


def _with_base(changes: list[str]) -> list[str]:
    return list({option.partition("=")[0]: option for option in (*BASE, *changes)}.values())


def no_truth(runs: Runs) -> Iterator[dict[str, str]]:
    """Train on a folder of noisy measurements alone; then test where the truth is known."""
    folder = _scans(runs)
    options = ["data=measurements", f"data.folder={folder}", "loss=measurement"]
    checkpoint = runs.train("no_truth/training", *BASE, *options)
    test = [
        f"checkpoint={checkpoint}",
        f"data.scenes.eps_r=[{WEAK[0]},{WEAK[1]}]",
        f"test_snr={SNR}",
    ]
    runs.evaluate("no_truth/scores", *test)
    for solver, scores in pd.read_csv(runs.output / "no_truth/scores/scenes.csv").groupby("solver"):
        yield {
            "solver": str(solver),
            "MSE": mean_and_interval(scores.mse, digits=5),
            "SSIM": f"{scores.ssim.mean():.2f}",
        }


def _scans(runs: Runs) -> Path:
    """Weak training digits, as files that a lab might have saved."""
    folder, geometry = runs.output / "no_truth/scans", isp.Geometry.paper()
    folder.mkdir(parents=True, exist_ok=True)
    set_up = {
        name: getattr(geometry, name) for name in ("wavelength", "size", "sources", "receivers")
    }
    set_up |= {"axes": "source, receiver", "time_convention": "physics", "length_unit": "m"}
    scenes = isp.SceneSet(runs.data_dir, "digits", geometry, Digits(WEAK), "train", FILES)
    for n in range(FILES):
        field = isp.add_noise(geometry, scenes[n].e_sca_mea.numpy(), SNR, seed=0, first=n)
        np.savez(folder / f"scan-{n:04d}.npz", e_sca=field, **set_up)
    return folder
