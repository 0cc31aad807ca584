"""Simulate, train, test."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from omegaconf import DictConfig

from isp.data.checkpoints import save_network
from isp.files import digest, file_digest, write_json
from isp.jobs import build
from isp.jobs.code import own_code
from isp.jobs.launch import in_sweep, rank
from isp.jobs.logger import tracking
from isp.jobs.network import adopt_init, inherited_geometry, init_path, make_network, own_classes
from isp.jobs.output import Output
from isp.jobs.scoring import SCORE_FILES, Scores
from isp.metrics import require_scorable
from isp.models import Corrector
from isp.report.tables import write_csv
from isp.scenes import SPLITS
from isp.solvers import BP, Learned
from isp.training.callbacks import History, Record
from isp.training.datamodule import ScatteringData
from isp.training.fit import LAST, fit, make_trainer, require_compiler
from isp.training.graphs import is_steady
from isp.training.memory import require_room
from isp.training.module import Reconstructor
from isp.training.own_guesses import OnOwnGuesses

FILES = ("model.ckpt", "history.csv", *SCORE_FILES)
OTHER_FILES = (LAST, "best.ckpt", "training_time.json", "history-final.csv")
CODE = ("model_input", "model", "loss", "optimizer", "callbacks")  # groups that may name a user's


def run(config: DictConfig, device: torch.device) -> None:
    options = build.plain(config.trainer)
    workers, preload, compiled = (options.pop(name) for name in ("workers", "preload", "compile"))
    processes = options["devices"] * options["num_nodes"]
    if processes > 1 and in_sweep():
        raise ValueError(
            "a sweep cannot train one job on several devices, as each process would run the "
            "whole sweep again. Use hydra/launcher=joblib or slurm, with one device a job"
        )
    initial = adopt_init(config)
    train, val, test = build.sets(config, SPLITS, inherited_geometry(config, initial))
    geometry, values = train.geometry, build.plain(config)
    require_scorable(geometry.pixels)
    loss, optimizer = build.make(config.loss), build.make(config.optimizer)
    needs, batch_size = getattr(loss, "needs", ()), min(config.batch_size, len(train))
    if batch_size % processes:
        raise ValueError(f"a batch of {batch_size} does not split evenly over {processes} devices")
    parts = values["model_input"], values["model"]
    require_room(geometry, *parts, needs, batch_size // processes, device)
    supervised = train.has_truth and getattr(loss, "supervised", True)
    network = make_network(config, geometry, initial, supervised)
    network.training_record = {
        "loss": config.loss._target_.rpartition(".")[2].removesuffix("Loss").lower(),
        "train_snr": values["snr"],
        "train_scenes": train.name,
        "seed": config.seed,
    }
    kind = OnOwnGuesses if isinstance(network.model, Corrector) else Reconstructor
    module = kind(network, loss, optimizer["method"], optimizer["schedule"], optimizer["clip"])
    data = ScatteringData(
        train, val, needs, config.snr, batch_size, config.augment, config.seed, workers, preload
    )

    def trainer(folder: Path, record: Record, logger: Any = None) -> Any:
        nodes = (config.get("callbacks") or {}).items()
        extra = [build.make_in(folder, f"callbacks.{k}", node) for k, node in nodes if node]
        return make_trainer(module, record, folder, device, config.seed, options, extra, logger)

    # A bad option should fail now, not after the simulation.
    method = module.optimizers_for(1, 1)["optimizer"]
    trial = trainer(Path(), Record())
    module.graphed = device.type == "cuda" and is_steady(trial, network, loss, method)
    inputs = {"scenes and geometry": digest([train.key, val.key, test.key])}
    inputs |= own_code([values.get(group) for group in CODE])
    if initial is not None:
        inputs["the initial weights"] = file_digest(init_path(config))
    output = Output(config, inputs, FILES, OTHER_FILES)
    if compiled and not (module.graphed or output.finished):
        require_compiler(device)
        network.compile_model()

    if processes > 1 and rank() > 0:  # these only help to simulate and to train
        if not output.finished:
            for scenes in (train, val):
                scenes.generate(device)
            fit(trainer(output.path, Record()), module, data)
        return
    with output.claim():
        if output.already_done():
            return
        levels = values["test_snr"]
        if levels == "auto":
            levels = config.snr if isinstance(config.snr, int | float) else 20
        fields = {"solver": "network", "test_snr": levels, "scenes": test.name}
        with tracking(config, output.path, fields | network.training_record) as tracker:
            for scenes in (train, val, test):
                scenes.generate(device)
            record = Record(partial(_write_history, output.path))
            fit(trainer(output.path, record, tracker.logger), module, data)
            save_network(network, output.path / "model.ckpt")
            write_json(output.path / "training_time.json", record.timing)
            _write_history(output.path, record.history, final=True)

            solver = Learned(output.path / "model.ckpt", trust=own_classes(config))
            Scores({"bp": BP(), "network": solver}, test, levels, 0, device).write(
                output.path, tracker
            )


def _write_history(folder: Path, history: History, final: bool = False) -> None:
    """On Windows, a spreadsheet locks the file that it shows. That must not end a run."""
    table, path = pd.DataFrame(history), folder / "history.csv"
    with suppress(PermissionError):
        return write_csv(path, table)
    if final:
        write_csv(folder / "history-final.csv", table)
        print(f"{path} is locked, so the whole history is in history-final.csv", file=sys.stderr)
