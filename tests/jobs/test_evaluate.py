import json

import h5py
import numpy as np
import pandas as pd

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
