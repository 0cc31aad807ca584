"""The logger that a config names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from isp.jobs import build
from isp.report.tracking import Tracker, grouping, wandb_tracker


@contextmanager
def tracking(config: DictConfig, folder: Path, fields: dict[str, Any]) -> Iterator[Tracker]:
    """A tracker for the job whose files go to `folder`. `fields`, such as the loss, describe it."""
    if "_target_" in config.logger:
        node = OmegaConf.create(build.plain(config.logger))
        labels = grouping(fields) | dict(node.pop("by", {}))
        logger = build.make_in(folder, "logger", node)
        if not hasattr(logger, "log_metrics"):
            raise ValueError(f"logger must be a Lightning logger, got {logger!r:.80}")
        logger.log_hyperparams(labels)
        # Lightning would close it when training ends, before the test's scores have reached it.
        finalize, logger.finalize, status = logger.finalize, lambda status: None, "failed"
        try:
            yield Tracker(logger)
            status = "success"
        finally:
            finalize(status)
    elif config.logger.wandb:
        with wandb_tracker(build.plain(config), folder, fields) as tracker:
            yield tracker
    else:
        yield Tracker()
