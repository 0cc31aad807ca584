"""Weights & Biases: one run a job, under `logger=wandb`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from isp import checks
from isp.metrics import METRICS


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
        """One step for each test SNR; the run's summary keeps the first."""
        if not self.run:
            return
        import wandb

        steps: dict[float | None, dict[str, Any]] = {}
        for row in summaries:
            step = steps.setdefault(row["test_snr"], {"test/snr": row["test_snr"]})
            for prefix in {"test": solver, "bp": "bp"}.items():
                if row["solver"] == prefix[1]:
                    step |= {
                        f"{prefix[0]}/{metric}_{statistic}": row[metric][statistic]
                        for metric in METRICS
                        for statistic in ("mean", "median", "std")
                    }
        for step in steps.values():
            self.run.log(step)
        table = wandb.Table(dataframe=scenes.head(wandb.Table.MAX_ARTIFACT_ROWS))
        self.run.log({"test/scenes": table, "test/examples": wandb.Image(str(picture))})
        self.run.summary.update(next(iter(steps.values())))


@contextmanager
def tracking(config: dict[str, Any], folder: Path, fields: dict[str, Any]) -> Iterator[Tracker]:
    """A tracker for the job whose files go to `folder`. `config["logger"]` says what kind.

    `fields`, such as the loss and the SNRs, go under "by" in the run's config, to group runs by.
    """
    logger = config["logger"]
    if not logger["wandb"]:
        yield Tracker()
        return
    mode = checks.choice("logger.mode", logger["mode"], ("offline", "online", "disabled"))
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read at import
    import wandb

    # The system monitor would also probe for cloud metadata.
    quiet = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}
    try:
        run = wandb.init(
            project=logger["project"],
            entity=logger["entity"],
            group=logger["group"],
            name=folder.name,
            job_type="train" if "trainer" in config else "evaluate",
            dir=folder,
            mode=mode,  # type: ignore[arg-type]
            config=config | {"by": {name: str(value) for name, value in fields.items()}},
            settings=wandb.Settings(console="off", **({} if mode == "online" else quiet)),
        )
    except wandb.Error as error:
        raise ValueError(f"W&B did not start: {error} Or use logger.mode=offline") from error
    exit_code = 1
    try:
        run.define_metric("train/*", step_metric="epoch")
        run.define_metric("val/*", step_metric="epoch")
        yield Tracker(run)
        exit_code = 0
    finally:
        run.finish(exit_code)  # or a sweep's next job would join this run
