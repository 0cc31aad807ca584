import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import isp
from tests.forked import DATA, GEOMETRY, RIG


def test_every_solver_meets_the_same_noise(fork):
    """Scene 17 is in the second batch, and its noise follows from its index alone."""
    options = *GEOMETRY, *DATA, "data.test=18", "test_snr=[5,null]", "noise_seed=3"
    fork("evaluate", *options, "solver=born", "output=run")
    with h5py.File(next(fork.folder.glob("data/*/shard-00000.h5"))) as shard:
        chi, clean = shard["chi"][()], shard["e_sca_mea"][()]
    table = pd.read_csv(fork.folder / "run/scenes.csv")
    assert len(table) == 2 * 2 * 18
    for (solver, level), rows in table.groupby(["solver", "test_snr"]):
        measured = isp.add_noise(RIG, clean, None if level == np.inf else level, seed=3)
        errors = np.abs(isp.reconstruct(RIG, measured, solver).chi - chi) ** 2
        assert rows.scene.tolist() == list(range(18))
        np.testing.assert_allclose(rows.mse, errors.mean((1, 2)), rtol=1e-3)


def test_a_checkpoint_scores_as_in_training_and_otherwise_on_a_finer_grid(fork, trained):
    options = *DATA, f"checkpoint={trained}/model.ckpt", "test_snr=20"
    fork("evaluate", *options, "output=same")
    assert (fork.folder / "same/metrics.json").read_text() == (trained / "metrics.json").read_text()

    fork("evaluate", *options, "data.oversample=2", "data_dir=fine", "output=finer")
    with h5py.File(next(fork.folder.glob("fine/*/shard-00000.h5"))) as shard:
        expected = isp.simulate(RIG, shard["chi"][()], 2).e_sca_mea
        np.testing.assert_allclose(shard["e_sca_mea"], expected, atol=1e-7)
    same, finer = (
        json.loads((fork.folder / f"{n}/metrics.json").read_text()) for n in ("same", "finer")
    )
    assert 0 < abs(finer["results"][1]["mse"]["mean"] / same["results"][1]["mse"]["mean"] - 1) < 0.1


def test_another_geometry_is_refused_by_name(fork, trained):
    options = *GEOMETRY, *DATA, f"checkpoint={trained}/model.ckpt"
    message = fork.fails("evaluate", *options, "geometry.kernel=richmond", "geometry.size=0.11")
    assert "size (0.1 against 0.11), kernel (corrected against richmond)" in message
    assert not any(fork.folder.iterdir())


def test_solvers_and_checkpoints_are_compared_in_one_table(fork, trained):
    shutil.copytree(trained, fork.folder / "é 1")
    names = ["bp", "é 1/model.ckpt", "fast", "csi iterations=20"]
    entries = "bp,'é 1/model.ckpt',{solver:csi,iterations:2,name:fast},{solver:csi,iterations:20}"
    options = "evaluate", *DATA, f"solvers=[{entries}]", "output=run"
    assert "MSE minus bp's" in fork(*options)
    table, scenes = (pd.read_csv(fork.folder / f"run/{n}.csv") for n in ("comparison", "scenes"))
    assert list(table.solver) == names * 2 and list(table.test_snr) == [20] * 4 + [5] * 4
    own = json.loads((trained / "metrics.json").read_text())["results"]
    assert list(table.mse_mean[:2]) == pytest.approx([row["mse"]["mean"] for row in own])
    mse = scenes.query("test_snr == 20").pivot(index="scene", columns="solver", values="mse")
    low = stats.ttest_rel(mse[names[3]], mse["bp"]).confidence_interval().low
    row = table.iloc[3]
    assert row.mse_difference - row.mse_difference_ci95 == pytest.approx(low, rel=1e-4)
    assert table.mse_mean[3] < table.mse_mean[2]
    assert r"20 dB & é 1/model.ckpt & 3 &" in (fork.folder / "run/comparison.tex").read_text()
    assert (fork.folder / "run/examples.pdf").read_bytes().startswith(b"%PDF")

    assert "Already done" in fork(*options)
    shutil.copy(trained / "last.ckpt", fork.folder / "é 1/model.ckpt")
    assert "solver 2 (é 1/model.ckpt) was" in fork.fails(*options)


def test_the_verdict_can_be_left_out_which_makes_another_job(fork):
    options = "evaluate", *GEOMETRY, *DATA, "solver=bim", "test_snr=20"
    fork(*options, "output=with")
    fork(*options, "verdict=false", "output=without")
    whole, less = (pd.read_csv(fork.folder / f"{n}/scenes.csv") for n in ("with", "without"))
    pd.testing.assert_frame_equal(whole.drop(columns="trusted"), less)
    assert "verdict=false" in fork.fails(*options, "output=without")
