"""Score one solver beside BP, or compare several."""

import torch
from omegaconf import DictConfig

from isp import checks
from isp.jobs import build, solvers
from isp.jobs.logger import tracking
from isp.jobs.output import Output
from isp.jobs.scoring import COMPARISON_FILES, SCORE_FILES, Scores
from isp.metrics import require_scorable
from isp.scenes import SPLITS
from isp.solvers import BP


def run(config: DictConfig, device: torch.device) -> None:
    for level in checks.listed(config.test_snr):
        checks.snr("test_snr", level)  # "auto" is for isp.train
    comparing = config.solvers is not None
    chosen = solvers.several(config) if comparing else [solvers.single(config)]
    networks = [network for one in chosen if (network := one.network) is not None]
    split = checks.choice("split", config.split, SPLITS)
    rig = next((one.rig for one in chosen if one.rig), None)
    (scenes,) = build.sets(config, [split], rig)
    require_scorable(scenes.geometry.pixels)
    chosen = [one.settled(scenes.geometry) for one in chosen]
    names = [one.name for one in chosen]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"solvers lists {repeated[0]} twice: give one of them another name")
    methods = {one.name: one.solver for one in chosen}
    fields = {"solver": ",".join(methods), "test_snr": config.test_snr, "scenes": scenes.name}
    if comparing:
        inputs = {f"solver {n} ({one.name})": one.key() for n, one in enumerate(chosen, 1)}
    else:
        inputs, methods = chosen[0].inputs(), {"bp": BP()} | methods
        fields |= networks[0].training_record if networks else {}
    files = (*COMPARISON_FILES, *SCORE_FILES) if comparing else SCORE_FILES
    skipped = {} if config.verdict else {"verdict=false": "given"}
    inputs |= {"scenes and geometry": scenes.key} | skipped
    output = Output(config, inputs, files, excused=list(skipped))
    with output.claim():
        if output.already_done():
            return
        with tracking(config, output.path, fields) as tracker:
            scenes.generate(device)
            noise = config.test_snr, config.noise_seed
            scores = Scores(methods, scenes, *noise, device, config.verdict)
            scores.write(output.path, tracker, comparing)
