import json
import math

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_dir

import isp
from isp.data.checkpoints import load_network
from isp.jobs import build
from isp.models import Network
from isp.options import CONF
from tests.forked import AS_READ, DATA, RIG, TINY, contents, same_training


def results(folder):
    return json.loads((folder / "metrics.json").read_text())["results"]


def test_a_run_leaves_its_files(trained):
    assert {path.name for path in trained.glob("[!.]*")} == {
        *("run.json", "last.ckpt", "model.ckpt", "history.csv", "training_time.json"),
        *("scenes.csv", "examples.h5", "examples.png", "timing.json", "metrics.json"),
    }
    history = pd.read_csv(trained / "history.csv")
    terms = ["lr", "loss", "total", "physics", "contrast", "beta"]
    assert list(history) == ["epoch", *(f"train/{term}" for term in terms), "val/mse"]
    assert history.epoch.tolist() == [1, 2] and np.isfinite(history).all(axis=None)
    for name in ("model.ckpt", "last.ckpt"):
        assert torch.load(trained / name, weights_only=True)["geometry"] == RIG.to_dict()
        assert load_network(trained / name).training_record["loss"] == "current"

    bp, network = results(trained)
    assert (bp["solver"], network["solver"], network["test_snr"]) == ("bp", "network", 20)
    with h5py.File(trained / "examples.h5") as file:
        errors = np.mean(np.abs(file["network/20.0"][()] - file["chi"][()]) ** 2, (1, 2))
    statistics = [network["mse"][name] for name in ("mean", "median", "std")]
    assert statistics == pytest.approx([errors.mean(), np.median(errors), errors.std(ddof=1)], 1e-4)


def test_the_seed_decides_the_result(fork, trained):
    fork("train", *TINY, "loss=current", "output=same")
    same_training(fork.folder / "same", trained)
    fork("train", *TINY, "loss=current", "seed=1", "output=other")
    (bp, network), (same_bp, other) = results(trained), results(fork.folder / "other")
    assert bp == same_bp and network != other


def test_another_snr_or_loss_repeats_no_solve(fork, trained):
    cache = trained.parent / "data"
    before = contents(cache)
    assert "Simulating" not in fork("train", *TINY, "loss=field", "snr=5", f"data_dir={cache}")
    assert contents(cache) == before
    (folder,) = fork.folder.glob("outputs/train/*")
    assert results(folder)[1]["test_snr"] == 5


def test_training_beats_bp(fork):
    more = ("data.train=64", "data.test=16", "trainer.epochs=12", "optimizer.method.lr=0.02")
    fork("train", *TINY, *more, "loss=current", "output=run")
    bp, network = results(fork.folder / "run")
    assert network["mse"]["mean"] < bp["mse"]["mean"] * 0.6


def test_the_papers_protocol():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("train", ["experiment=paper"])
    geometry, parts = build.make(config.geometry), build.make(config.optimizer)
    assert geometry == isp.Geometry.paper(kernel="richmond")
    assert (config.data.train, config.data.test, config.data.oversample) == (1000, 2000, 1)
    assert (config.trainer.epochs, config.batch_size, config.augment) == (150, 16, False)
    assert build.make(config.data.scenes) == isp.scenes.Digits([1, 5], 0)
    network = Network(geometry, build.plain(config.model_input), build.plain(config.model))
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(2.1e6, rel=0.03)
    optimizer = parts["method"](network.parameters())
    assert type(optimizer) is torch.optim.SGD
    assert [optimizer.defaults[k] for k in ("lr", "momentum", "weight_decay")] == [5e-6, 0.99, 0]
    factor = parts["schedule"](optimizer, 1500, 150).lr_lambdas[0]
    assert [factor(step) for step in (199, 200, 400)] == [1, 0.5, 0.25]


@pytest.mark.parametrize("experiment", ["paper", "best"])
def test_each_recipe_trains_with_each_loss(fork, experiment):
    sizes = [option for option in TINY if not option.startswith(("data=", "data.scenes"))]
    losses = "loss=contrast,current,field"
    fork("train", "-m", f"experiment={experiment}", *sizes, losses, "output=sweep")
    runs = [results(path.parent) for path in fork.folder.glob("sweep/*/metrics.json")]
    assert len({run[1]["mse"]["mean"] for run in runs}) == 3
    assert all([row["test_snr"] for row in run] == [20, 20, 5, 5] for run in runs)


def test_a_users_own_loss_model_and_scenes(fork):
    scenes = "data.scenes._target_=tests.mine.Bars"
    mine = "loss._target_=tests.mine.AbsoluteCurrent", "model._target_=tests.mine.Shallow"
    fork("train", *TINY, scenes, *mine, "output=run")
    with h5py.File(fork.folder / "run/examples.h5") as file:
        assert file["chi"][()].sum((1, 2)).tolist() == [12, 12, 12]
    again = ("evaluate", *DATA, scenes, "checkpoint=run/model.ckpt", "test_snr=20", "output=again")
    assert "pass trust=[tests.mine.Shallow]" in fork.fails(*again)
    fork(*again, "trust=[tests.mine.Shallow]")
    assert results(fork.folder / "again") == results(fork.folder / "run")


@pytest.mark.parametrize(
    "options",
    [
        "geometry.pixels=13 model.widths=[4,4,4] loss=field",
        "geometry.pixels=13 model_input=sources model=residual loss=current",
        "geometry.sources.count=1 geometry.receivers.count=1 loss=field snr=null",
        "data.scenes._target_=tests.mine.Air loss=field",
        "data.train=1 data.val=1 data.test=1 geometry.background=2+0.5j",
    ],
)
def test_awkward_set_ups(fork, options):
    fork("train", *TINY, *options.split(), "output=run")
    assert all(math.isfinite(row["ssim"]["mean"]) for row in results(fork.folder / "run"))


@pytest.mark.parametrize("amplitude", ["1e-12", "1e12"])
def test_the_amplitude_does_not_matter(fork, trained, amplitude):
    fork("train", *TINY, "loss=current", f"+geometry.amplitude={amplitude}", "output=run")
    for ours, theirs in zip(results(fork.folder / "run"), results(trained), strict=True):
        assert ours["mse"] == pytest.approx(theirs["mse"], rel=1e-2)


def test_from_a_users_rig_and_maps_to_an_image(fork):
    """Under paths with spaces, accents and marks that mean something to Hydra or a glob."""
    name = "l'été [1], (a=b)"
    (fork.folder / name).mkdir()
    rig = "wavelength: 0.075\nsize: 0.1\npixels: 16\ntime_convention: physics\n"
    rings = "sources: {count: 4, radius: 0.75}\nreceivers: {count: 8, radius: 0.75}\n"
    (fork.folder / name / "rig.yaml").write_text(rig + rings)
    eps_r = 1 + np.random.default_rng(0).random((20, 4, 4), np.float32) / 2
    np.savez(fork.folder / name / "maps.npz", eps_r=eps_r, axes="scene, y, x", rows="ascending")
    mine = f"geometry={name}/rig.yaml", "data=maps", f"data.scenes.path={name}/maps.npz"
    places = f"output={name}/run", f"data_dir={name}/data"
    fork("train", *mine, *places, "model.widths=[4,8]", "trainer.epochs=1", "test_snr=null")
    assert load_network(fork.folder / name / "run/model.ckpt").geometry == AS_READ
    assert results(fork.folder / name / "run")[1]["count"] == 2

    with h5py.File(fork.folder / name / "run/examples.h5") as file:
        chi, expected = file["chi"][0], 1 + file["network/inf"][0]
    field = isp.simulate(RIG, chi, 1).e_sca_mea
    np.savez(fork.folder / name / "scan.npz", e_sca=field, time_convention="physics")
    files = f"input={name}/scan.npz", f"checkpoint={name}/run/model.ckpt", f"output={name}/image"
    fork("invert", *files, "method=network")
    with h5py.File(fork.folder / name / "image/result.h5") as file:
        np.testing.assert_allclose(file["eps_r"], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("physics", "loss"),
    [
        *(("polarisation=TE", loss) for loss in ("contrast", "current", "field")),
        ("phaseless=true", "field"),
    ],
)
def test_other_physics_trains_with_no_code_of_its_own(fork, physics, loss):
    options = (f"geometry.{physics}", f"loss={loss}", "trainer.epochs=6", "output=run")
    fork("train", *(option for option in TINY if "epochs" not in option), *options)
    history = pd.read_csv(fork.folder / "run/history.csv")["train/loss"]
    geometry = load_network(fork.folder / "run/model.ckpt").geometry
    assert history.iloc[-1] < history.iloc[0] and (
        geometry.phaseless or geometry.polarisation == "TE"
    )
    assert all(math.isfinite(row["mse"]["mean"]) for row in results(fork.folder / "run"))
