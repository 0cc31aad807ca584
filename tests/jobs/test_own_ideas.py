"""What a researcher brings: code, weights, callbacks, frequencies and measurements."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import isp
from isp.data.checkpoints import load_network
from isp.scenes import Disks, draw
from tests.forked import AS_READ, DATA, GEOMETRY, RIG, TINY

SHORT = [option for option in TINY if not option.startswith(("geometry", "model"))]
CODE = {
    "mine/__init__.py": "",
    "mine/weights.py": "SCALE = 1.0\n",
    "helper.py": "def bias():\n    from mine.weights import SCALE\n    return SCALE\n",
    "mine/ideas.py": """
import functools, torch
from isp.losses import MeasurementLoss
from isp.solvers import BP, Solution
import helper

class Loss:
    def __init__(self, **_): ...
    def __call__(self, chi_hat, batch):
        return helper.bias() * (chi_hat - batch.chi).abs().sum()

class Model(torch.nn.Conv2d):
    def __init__(self, widths, depth):
        super().__init__(2, 2, 1)

Partial = functools.partial(MeasurementLoss, helper.bias())

class Solver:
    def __init__(self, checkpoint=None): ...
    def __call__(self, geometry, e_sca_mea, snr):
        assert geometry.pixels == len(geometry.axis) == 16
        return Solution(helper.bias() * BP()(geometry, e_sca_mea, snr).chi)
""",
}


@pytest.fixture
def code(tmp_path):
    (tmp_path / "mine").mkdir()
    for name, text in CODE.items():
        (tmp_path / name).write_text(text)


def results(folder):
    return json.loads((folder / "metrics.json").read_text())["results"]


@pytest.mark.parametrize(
    "job",
    [
        ("train", *TINY, "loss._target_=mine.ideas.Loss"),
        ("train", *TINY, "loss._target_=mine.ideas.Partial"),
        ("train", *TINY, "model._target_=mine.ideas.Model"),
        ("evaluate", *GEOMETRY, *DATA, "solver=bp", "solver._target_=mine.ideas.Solver"),
    ],
    ids=["loss", "partial", "model", "solver"],
)
def test_a_users_code_is_part_of_a_jobs_identity(fork, code, job):
    fork(*job)
    (first,) = fork.folder.glob("outputs/*/*")
    (fork.folder / "mine/weights.py").write_text("SCALE = 1.0  # a comment changes nothing\n")
    assert "Already done" in fork(*job)
    (fork.folder / "mine/weights.py").write_text("SCALE = 0.25\n")
    assert "another job (the code of mine.ideas." in fork.fails(*job, f"output={first}")
    assert "Already done" not in fork(*job) and len(list(fork.folder.glob("outputs/*/*"))) == 2


def test_so_is_the_checkpoint_of_a_users_solver(fork, code, trained):
    mine = "solver=bp", "solver._target_=mine.ideas.Solver", "+solver.checkpoint=${checkpoint}"
    job = "evaluate", *GEOMETRY, *DATA, *mine, "output=run"
    fork(*job, f"checkpoint={trained}/model.ckpt")
    assert "the checkpoint was" in fork.fails(*job, f"checkpoint={trained}/last.ckpt")


def test_fine_tuning_starts_from_the_checkpoint_with_its_model_and_geometry(fork, trained):
    options = "train", *SHORT, f"init={trained}/model.ckpt", "optimizer.method.lr=1e-12"
    fork(*options, "output=run")
    ours, theirs = (
        load_network(folder / "model.ckpt") for folder in (fork.folder / "run", trained)
    )
    assert ours.description == theirs.description
    torch.testing.assert_close(*(dict(network.named_parameters()) for network in (ours, theirs)))
    message = fork.fails(*options, "output=run", "init=run/model.ckpt")
    assert "the initial weights was" in message
    assert "do not fit" in fork.fails(*options, "model.widths=[4,6]")


def test_the_shipped_weights_are_fine_tuned_on_another_rig(fork):
    options = "init=shipped", "trainer.epochs=1", "optimizer.method.lr=1e-12", "output=run"
    printed = fork("train", *SHORT, *GEOMETRY, *options)
    assert "but for model.stem.weight," in printed and "size (0.42 against 0.1)" in printed
    ours, shipped = load_network(fork.folder / "run/model.ckpt"), isp.solvers.Learned().network
    assert ours.geometry == RIG
    torch.testing.assert_close(ours.model.head.weight, shipped.model.head.weight)


def test_callbacks_and_tensorboard(fork):
    from tensorboardX.proto.event_pb2 import Event

    stop = "callbacks.early_stopping.patience=1", "+callbacks.early_stopping.min_delta=100"
    mine = "+callbacks.rate._target_=pytorch_lightning.callbacks.LearningRateMonitor"
    groups = "callbacks=[early_stopping,best_checkpoint]", "logger=tensorboard"
    fork("train", *TINY, *groups, *stop, mine, "+logger.by.tag=a", "trainer.epochs=9", "output=run")
    history = pd.read_csv(fork.folder / "run/history.csv")
    best, model = (torch.load(fork.folder / f"run/{name}.ckpt") for name in ("best", "model"))
    assert len(history) == 2 and best["epoch"] == history["val/mse"].argmin()
    torch.testing.assert_close(best["state_dict"], model["state_dict"])

    logged = {}
    for path in fork.folder.glob("run/tensorboard/events.*"):
        content = path.read_bytes()
        while content:  # a length, its checksum, an event, its checksum
            size = int.from_bytes(content[:8], "little")
            for value in Event.FromString(content[12 : 12 + size]).summary.value:
                logged.setdefault(value.tag, []).append(value.simple_value)
            content = content[16 + size :]
    assert logged["val/mse"] == pytest.approx(list(history["val/mse"]))
    assert logged["test_20dB/mse_mean"] == [
        pytest.approx(results(fork.folder / "run")[1]["mse"]["mean"])
    ]


def test_a_callback_that_watches_nothing_is_named(fork):
    options = "callbacks=early_stopping", "callbacks.early_stopping.monitor=val/mes"
    assert "`val/mes` which is not available" in fork.fails("train", *TINY, *options)


@pytest.mark.parametrize(
    "options",
    [
        "loss=field model_input=sources",
        "loss=current model=unrolled",
        "loss=measurement model_input=dominant_current",
    ],
)
def test_training_on_several_frequencies(fork, options):
    fork("train", *TINY, "geometry.wavelength=[0.075,0.15]", *options.split(), "output=run")
    fork("evaluate", *DATA, "checkpoint=run/model.ckpt", "test_snr=20", "output=again")
    assert results(fork.folder / "again") == results(fork.folder / "run")
    geometry = RIG.replace(wavelength=[0.075, 0.15])
    data = isp.disk_series(geometry, 0.02, 1.5)
    result = isp.reconstruct(geometry, data, checkpoint=fork.folder / "run/model.ckpt", snr=40)
    assert result.method == "auto" and result.misfit < 0.1


@pytest.fixture
def scans(tmp_path):
    """Forty measurements of weak disks, which state their own set-up, and a file of notes."""
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/README.txt").write_text("notes")
    set_up = {
        name: getattr(RIG, name)
        for name in ("wavelength", "size", "pixels", "sources", "receivers")
    }
    set_up |= {"axes": "source, receiver", "time_convention": "physics", "length_unit": "m"}
    chi = np.stack([draw(Disks(eps_r=[1.2, 1.5]), RIG, "train", n) for n in range(40)])
    for n, field in enumerate(isp.simulate(RIG, chi, 1).e_sca_mea):
        np.savez(tmp_path / f"scans/{n}.npz", e_sca=field, **set_up)
    return ("train", "data=measurements", "data.folder=scans", "model=tiny", "batch_size=8")


def test_a_network_learns_from_measurements_alone(fork, scans):
    options = (
        "loss=measurement",
        "trainer.epochs=20",
        "optimizer.method.lr=0.01",
        "callbacks=best_checkpoint",
    )
    fork(*scans, *options, "output=run")
    history, (bp, network) = (
        pd.read_csv(fork.folder / "run/history.csv"),
        results(fork.folder / "run"),
    )
    assert history["val/loss"].min() < history["val/loss"][0] / 2
    assert network["misfit"]["mean"] < 0.8 * bp["misfit"]["mean"]
    assert (network["test_snr"], network["count"], "mse" in network) == (None, 4, False)
    assert load_network(fork.folder / "run/model.ckpt").geometry == AS_READ
    again = "data=measurements", "data.folder=scans", "solvers=[born,run/model.ckpt]"
    assert "misfit minus born's" in fork("evaluate", *again, "output=again")
    assert results(fork.folder / "again")[1]["misfit"] == network["misfit"]


def test_without_a_truth_a_network_starts_from_bp(fork):
    options = "train", *TINY, "loss=measurement", "optimizer.method.lr=1e-12"
    fork(*options, "output=run")
    bp, network = results(fork.folder / "run")
    assert network["mse"] == pytest.approx(bp["mse"], rel=1e-4)


def test_measurements_that_cannot_serve_are_named(fork, scans):
    for loss in ("field", "contrast"):
        assert "use loss=measurement" in fork.fails(*scans, f"loss={loss}", "output=scans")
    # The failed job left no result in that folder. The shipped weights take the files' geometry.
    fork(*scans[:3], "loss=measurement", "init=shipped", "trainer.epochs=1", "output=scans")
    scans = (*scans, "data.pattern=*.npz")
    other = dict(np.load(fork.folder / "scans/7.npz")) | {"wavelength": 0.08}
    np.savez(fork.folder / "scans/7.npz", **other)
    assert "7.npz differs from 0.npz in wavelength" in fork.fails(*scans, "loss=measurement")
    (fork.folder / "scans/7.npz").write_text("cut")
    assert "7.npz" in fork.fails(*scans, "loss=measurement")


def test_measurements_take_their_set_up_from_a_geometry_file(fork, scans):
    for path in fork.folder.glob("scans/*.npz"):
        np.savez(path, e_sca=np.load(path)["e_sca"].conj())
    rings = "sources: {count: 4, radius: 0.75}\nreceivers: {count: 8, radius: 0.75}\n"
    rig = "wavelength: 0.075\nsize: 0.1\ntime_convention: engineering\n"
    (fork.folder / "rig.yaml").write_text(rig + rings)
    options = "geometry=rig.yaml", "geometry.pixels=16", "solver=gauss_newton", "output=run"
    fork("evaluate", *scans[1:3], *options)
    assert results(fork.folder / "run")[1]["misfit"]["max"] < 0.1
