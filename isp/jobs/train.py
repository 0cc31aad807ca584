"""Simulate, train, test."""

import os
from pathlib import Path

import pandas as pd
import torch
from omegaconf import DictConfig

from isp.data.checkpoints import save_network
from isp.files import digest, write_json
from isp.jobs import build
from isp.jobs.output import Output, in_sweep
from isp.jobs.scoring import SCORE_FILES, score_solver
from isp.metrics import require_scorable
from isp.models import Network
from isp.report.tables import write_csv
from isp.report.tracking import tracking
from isp.scenes import SPLITS
from isp.solvers import Learned
from isp.training.callbacks import Record
from isp.training.datamodule import ScatteringData
from isp.training.fit import fit, make_trainer
from isp.training.memory import require_room
from isp.training.module import Reconstructor


def run(config: DictConfig) -> None:
    options = build.plain(config.trainer)
    processes = options["devices"] * options["num_nodes"]
    if processes > 1 and in_sweep():
        raise ValueError(
            "a sweep cannot train one job on several devices, as each process would run the "
            "whole sweep again. Use hydra/launcher=joblib or submitit_slurm, with one device a job"
        )
    device, geometry = build.device(config.device), build.make(config.geometry)
    train, val, test = (build.scene_set(config, geometry, split) for split in SPLITS)
    require_scorable(geometry.pixels)
    loss, optimizer = build.make(config.loss), build.make(config.optimizer)
    needs, batch_size = getattr(loss, "needs", ()), min(config.batch_size, len(train))
    if batch_size % processes:
        raise ValueError(f"a batch of {batch_size} does not split evenly over {processes} devices")
    parts = geometry, build.plain(config.model_input), build.plain(config.model)
    require_room(*parts, needs, batch_size // processes, device)
    torch.manual_seed(config.seed)
    network = Network(*parts)
    network.training_record = {
        "loss": config.loss._target_.rpartition(".")[2].removesuffix("Loss").lower(),
        "train_snr": build.plain(config)["snr"],
        "train_scenes": train.name,
        "seed": config.seed,
    }
    module = Reconstructor(
        network, loss, optimizer["method"], optimizer["schedule"], optimizer["clip"]
    )
    data = ScatteringData(
        train,
        val,
        needs,
        config.snr,
        config.batch_size,
        config.augment,
        config.seed,
        options.pop("workers"),
        options.pop("preload"),
    )
    compiled = options.pop("compile")
    # A bad option should fail now, not after the simulation.
    module.optimizers_for(1, 1)
    make_trainer(module, Record(Path(), config.seed), device, **options)
    inputs = {"scenes and geometry": digest([train.key, val.key, test.key])}
    output = Output(config, inputs, ("model.ckpt", "history.csv", *SCORE_FILES))
    last = output.path / "last.ckpt"

    if processes > 1 and _rank() > 0:  # these only help to simulate and to train
        if not output.finished:
            for scenes in (train, val):
                scenes.generate(device)
            fit(module, data, Record(last, config.seed), device, compile=compiled, **options)
        return
    with output.claim():
        if output.already_done():
            return
        levels = output.config["test_snr"]
        if levels == "auto":
            levels = config.snr if isinstance(config.snr, int | float) else 20
        fields = {"solver": "network", "test_snr": levels, "scenes": test.name}
        with tracking(output.config, output.path, fields | network.training_record) as tracker:
            for scenes in (train, val, test):
                scenes.generate(device)

            def on_epoch(history: list[dict[str, float]]) -> None:
                write_csv(output.path / "history.csv", pd.DataFrame(history))
                tracker.log(history[-1])

            record = Record(last, config.seed, on_epoch)
            fit(module, data, record, device, compile=compiled, **options)
            write_json(output.path / "training_time.json", record.timing)
            write_csv(output.path / "history.csv", pd.DataFrame(record.history))
            save_network(network, output.path / "model.ckpt")

            solver = Learned(output.path / "model.ckpt", trust=_targets(config))
            score_solver("network", solver, test, levels, 0, device, output.path, tracker)


def _targets(config: DictConfig) -> list[str]:
    return [config.model._target_, config.model_input._target_]


def _rank() -> int:
    """This process's rank, as Lightning, torchrun or SLURM set it."""
    names = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    return max(int(os.environ.get(name, 0)) for name in names)
