"""Simulate scene sets."""

import numpy as np
import torch
from omegaconf import DictConfig

from isp import checks
from isp.files import digest, write_json
from isp.jobs import build
from isp.jobs.output import Output
from isp.report.figures import save_figure, scene_grid
from isp.scenes import SPLITS, draw

SHOWN = 5


def run(config: DictConfig, device: torch.device) -> None:
    if "scenes" not in config.data:
        raise ValueError(f"data={config.data.name} is measured, and there is nothing to simulate")
    checks.integer("part", config.part, 0, config.parts - 1)
    geometry = build.make(config.geometry)
    family = build.make(config.data.scenes)
    splits = config.splits or [s for s in SPLITS if not hasattr(family, "count") or family.count(s)]
    splits = [checks.choice("splits", split, SPLITS) for split in checks.listed(splits)]
    sets = {split: build.scene_set(config, geometry, split) for split in splits}
    inputs = {"scenes and geometry": digest([scenes.key for scenes in sets.values()])}
    output = Output(config, inputs, ("scenes.png", "sets.json"))
    with output.claim():
        for split, scenes in sets.items():
            scenes.generate(device, config.part, config.parts)
            print(f"{split}: {scenes.folder}")
        rows = {
            split: np.stack(
                [draw(family, geometry, split, n % len(s), s.seed) for n in range(SHOWN)]
            )
            for split, s in sets.items()
        }
        save_figure(scene_grid(rows, geometry), output.path / "scenes.png")
        folders = {split: str(scenes.folder.absolute()) for split, scenes in sets.items()}
        write_json(output.path / "sets.json", {"folders": folders})
