"""Sends a job's curves and scores to a Lightning logger, or to Weights & Biases."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from isp import checks

STATISTICS = ("mean", "median", "std")
type Summaries = list[dict[str, Any]]  # the rows of metrics.json


class Tracker:
    """With no `logger`, nothing is sent."""

    def __init__(self, logger: Any = None) -> None:
        self.logger = logger

    def results(
        self, main: str | None, summaries: Summaries, scenes: pd.DataFrame, picture: Path
    ) -> None:
        """The `main` solver's keys are like "test_5dB/mse_mean", and others' start with a name."""
        if self.logger:
            self.logger.log_metrics(_by_snr(_steps(main, summaries)), 0)


class WandbTracker(Tracker):
    def results(
        self, main: str | None, summaries: Summaries, scenes: pd.DataFrame, picture: Path
    ) -> None:
        """Also a step for each test SNR, which draws a curve against "test/snr".

        A run's summary has one value a key, so its "test/..." is that of the first SNR listed.
        """
        import wandb

        run, steps = self.logger.experiment, _steps(main, summaries)
        first = next(iter(steps))
        for prefix in {"test", *(key.rpartition("/")[0] for key in steps[first])}:
            run.define_metric(f"{prefix}/*", step_metric="test/snr")
        for snr in sorted(steps, key=lambda snr: math.inf if snr is None else snr):
            run.log({"test/snr": snr} | steps[snr])
        rows = wandb.Table.MAX_ROWS if run.offline else wandb.Table.MAX_ARTIFACT_ROWS
        table = wandb.Table(dataframe=scenes.head(rows))
        if run.offline:  # or it becomes an artifact, staged outside the run under an absolute path
            table.bind_to_run(run, "test/scenes", run.step)
        run.log({"test/scenes": table, "test/examples": wandb.Image(str(picture))})
        run.summary.update({"test/snr": first} | steps[first] | _by_snr(steps))


def _steps(main: str | None, summaries: Summaries) -> dict[float | None, dict[str, float]]:
    """For each test SNR, keys such as "test/mse_mean" and "bp/mse_mean"."""
    steps: dict[float | None, dict[str, float]] = {}
    for row in summaries:
        solver = row["solver"]
        prefixes = {"test" if solver == main else solver.replace("/", "|"), *{solver} & {"bp"}}
        steps.setdefault(row["test_snr"], {}).update(
            (f"{prefix}/{measure}_{statistic}", scores[statistic])
            for prefix in prefixes
            for measure, scores in row.items()
            if isinstance(scores, dict)
            for statistic in STATISTICS
        )
    return steps


def _by_snr(steps: dict[float | None, dict[str, float]]) -> dict[str, float]:
    return {
        key.replace("/", f"_{_decibels(snr)}/"): value
        for snr, step in steps.items()
        for key, value in step.items()
    }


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
def wandb_tracker(
    config: dict[str, Any], folder: Path, fields: dict[str, Any]
) -> Iterator[Tracker]:
    """One W&B run for the job whose files go to `folder`.

    `fields`, such as the loss and the SNRs, go under "by" in the run's config, to group runs by.
    So does anything under `logger.by`.
    """
    logger = config["logger"]
    mode = checks.choice("logger.mode", logger["mode"], ("offline", "online", "disabled"))
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read at import
    import wandb
    from pytorch_lightning.loggers import WandbLogger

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
        for prefix in ("train", "val"):
            run.define_metric(f"{prefix}/*", step_metric="epoch")
        yield WandbTracker(WandbLogger(experiment=run))
        exit_code = 0
    finally:
        run.finish(exit_code)  # or a sweep's next job would join this run
