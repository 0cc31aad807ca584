"""Score a solver on simulated scenes."""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from isp import checks
from isp.jobs import build
from isp.jobs.output import Output
from isp.jobs.scoring import SCORE_FILES, score_solver
from isp.metrics import require_scorable
from isp.report.tracking import tracking
from isp.scenes import SPLITS
from isp.solvers import Learned


def run(config: DictConfig) -> None:
    for level in checks.listed(config.test_snr):
        checks.snr("test_snr", level)  # "auto" is for isp.train
    device, geometry = build.device(config.device), build.make(config.geometry)
    name, solver, inputs = build.solver(config, geometry)
    if isinstance(solver, Learned):
        options = HydraConfig.get().overrides.task
        if not any(option.lstrip("+~").startswith("geometry") for option in options):
            geometry = solver.network.geometry
        solver.require(geometry)
    require_scorable(geometry.pixels)
    scenes = build.scene_set(config, geometry, checks.choice("split", config.split, SPLITS))
    output = Output(config, inputs | {"scenes and geometry": scenes.key}, SCORE_FILES)
    with output.claim():
        if output.already_done():
            return
        trained = solver.network.training_record if isinstance(solver, Learned) else {}
        fields = {"solver": name, "test_snr": output.config["test_snr"], "scenes": scenes.name}
        fields |= trained
        with tracking(output.config, output.path, fields) as tracker:
            scenes.generate(device)
            levels, seed = config.test_snr, config.noise_seed
            score_solver(name, solver, scenes, levels, seed, device, output.path, tracker)
