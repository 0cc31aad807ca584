"""Weights & Biases: one run a job, under `logger=wandb`."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from isp import checks
from isp.metrics import METRICS

# What each family of keys is plotted against.
AXES = {"train": "epoch", "val": "epoch", "test": "test/snr", "bp": "test/snr"}


class Tracker:
    """Sends a job's results to a W&B run, if there is one."""

    def __init__(self, run: Any = None) -> None:
        self.run = run

    def log(self, values: dict[str, Any]) -> None:
        if self.run:
            self.run.log(values)

    def results(
        self, solver: str, summaries: list[dict[str, Any]], scenes: pd.DataFrame, picture: Path
    ) -> None:
        """Log a step for each test SNR, which draws a curve against "test/snr".

        A run's summary has one value a key. So "test/..." keeps the first SNR listed, and each SNR
        also gets keys of its own, such as "test_5dB/mse_mean".
        """
        if not self.run:
            return
        import wandb

        steps: dict[float | None, dict[str, Any]] = {}
        for row in summaries:
            step = steps.setdefault(row["test_snr"], {"test/snr": row["test_snr"]})
            step |= {
                f"{prefix}/{metric}_{statistic}": row[metric][statistic]
                for prefix, name in (("test", solver), ("bp", "bp"))
                for metric in METRICS
                for statistic in ("mean", "median", "std")
                if row["solver"] == name
            }
        for snr in sorted(steps, key=lambda snr: math.inf if snr is None else snr):
            self.run.log(steps[snr])
        table = wandb.Table(dataframe=scenes.head(wandb.Table.MAX_ARTIFACT_ROWS))
        self.run.log({"test/scenes": table, "test/examples": wandb.Image(str(picture))})
        by_snr = {
            key.replace("/", f"_{_decibels(snr)}/"): value
            for snr, step in steps.items()
            for key, value in step.items()
            if key != "test/snr"
        }
        self.run.summary.update(next(iter(steps.values())) | by_snr)


def grouping(fields: dict[str, Any]) -> dict[str, str]:
    """Fields to group runs by, as text. A classical solver has "none" for its loss and training.

    "method" joins the solver, the loss and the training SNR, for a chart's legend.
    """
    by = {"loss": "none", "train_snr": "none"} | {
        name: _decibels(value) if name.endswith("_snr") else str(value)
        for name, value in fields.items()
    }
    parts = (by["solver"], by["loss"], by["train_snr"])
    return by | {"method": "_".join(part for part in parts if part not in ("network", "none"))}


def _decibels(snr: Any) -> str:
    """As in "20dB", "20dB,5dB" or "clean"."""
    return ",".join("clean" if level is None else f"{level:g}dB" for level in checks.listed(snr))


@contextmanager
def tracking(config: dict[str, Any], folder: Path, fields: dict[str, Any]) -> Iterator[Tracker]:
    """A tracker for the job whose files go to `folder`. `config["logger"]` says what kind.

    `fields`, such as the loss and the SNRs, go under "by" in the run's config, to group runs by.
    So does anything under `logger.by`.
    """
    logger = config["logger"]
    if not logger["wandb"]:
        yield Tracker()
        return
    mode = checks.choice("logger.mode", logger["mode"], ("offline", "online", "disabled"))
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read at import
    import wandb

    # The system monitor would also probe for cloud metadata.
    monitors = ("x_disable_stats", "x_disable_meta", "x_disable_machine_info")
    quiet: dict[str, Any] = {} if mode == "online" else dict.fromkeys(monitors, True)
    try:
        run = wandb.init(
            project=logger["project"],
            entity=logger["entity"],
            group=logger["group"],
            name=folder.name,
            job_type="train" if "trainer" in config else "evaluate",
            dir=folder,
            mode=mode,  # type: ignore[arg-type]
            config=config | {"by": grouping(fields) | logger.get("by", {})},
            settings=wandb.Settings(console="off", **quiet),
        )
    except wandb.Error as error:
        raise ValueError(f"W&B did not start: {error} Or use logger.mode=offline") from error
    exit_code = 1
    try:
        for prefix, x in AXES.items():
            run.define_metric(f"{prefix}/*", step_metric=x)
        yield Tracker(run)
        exit_code = 0
    finally:
        run.finish(exit_code)  # or a sweep's next job would join this run
