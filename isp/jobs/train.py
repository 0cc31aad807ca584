"""Simulate, train, test."""

import os
import time

import pandas as pd
import torch
from omegaconf import DictConfig

from isp.data.checkpoints import save_network
from isp.files import digest, write_json
from isp.jobs import build
from isp.jobs.output import Output, in_sweep
from isp.jobs.scoring import SCORE_FILES, score_solver
from isp.models import Network
from isp.report.tables import write_csv
from isp.report.tracking import tracking
from isp.scenes import SPLITS
from isp.solvers import Learned
from isp.training.callbacks import Record
from isp.training.datamodule import ScatteringData
from isp.training.fit import fit
from isp.training.module import Reconstructor


def run(config: DictConfig) -> None:
    options = build.plain(config.trainer)
    if options["devices"] * options["num_nodes"] > 1 and in_sweep():
        raise ValueError(
            "a sweep cannot train one job on several devices, as each process would run the "
            "whole sweep again. Use hydra/launcher=joblib or submitit_slurm, with one device a job"
        )
    device, geometry = build.device(config.device), build.make(config.geometry)
    train, val, test = (build.scene_set(config, geometry, split) for split in SPLITS)
    torch.manual_seed(config.seed)
    network = Network(geometry, build.plain(config.model_input), build.plain(config.model))
    network.training_record = {
        "loss": config.loss._target_.rpartition(".")[2].removesuffix("Loss").lower(),
        "train_snr": build.plain(config)["snr"],
        "train_scenes": train.name,
        "seed": config.seed,
    }
    loss, optimizer = build.make(config.loss), build.make(config.optimizer)
    module = Reconstructor(
        network, loss, optimizer["method"], optimizer["schedule"], optimizer["clip"]
    )
    data = ScatteringData(
        train,
        val,
        getattr(loss, "needs", ()),
        config.snr,
        config.batch_size,
        config.augment,
        config.seed,
        options.pop("workers"),
        options.pop("preload"),
    )
    inputs = {"scenes and geometry": digest([train.key, val.key, test.key])}
    output = Output(config, inputs, ("model.ckpt", "history.csv", *SCORE_FILES))
    last = output.path / "last.ckpt"

    if _rank() > 0:  # under DDP, the other processes only help to simulate and to train
        for scenes in (train, val):
            scenes.generate(device)
        fit(module, data, Record(last, config.seed, lambda history: None), device, **options)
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
            started = time.perf_counter()
            record = Record(last, config.seed, lambda history: on_epoch(history))

            def on_epoch(history: list[dict[str, float]]) -> None:
                write_csv(output.path / "history.csv", pd.DataFrame(history))
                tracker.log(history[-1])

            fit(module, data, record, device, **options)
            timing = {"seconds": time.perf_counter() - started}
            timing |= {"in_steps": record.working, "waiting_for_data": record.waiting}
            write_json(output.path / "training_time.json", timing)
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
