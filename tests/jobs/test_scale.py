"""Launchers and DDP, in real processes, agree with one process."""

import pandas as pd
import pytest

from tests.forked import TINY, same_training


@pytest.mark.parametrize(
    "launcher",
    ["joblib hydra.launcher.n_jobs=2 trainer.workers=1", "submitit_local"],
    ids=["joblib", "submitit"],
)
def test_a_launcher(run, trained, launcher):
    if "submitit" in launcher:
        pytest.importorskip("submitit")
    sweep = "-m", *TINY, "loss=current", "name=${snr}", "output=a sweep"
    # The job that fails is quick, and shows how a failure comes back.
    message = run.fails("train", *sweep, "snr=20,loud", *f"hydra/launcher={launcher}".split())
    assert "got 'loud'" in message
    same_training(run.folder / "a sweep/20", trained)


def test_two_processes_train_as_one(run, fork):
    # Adam would turn rounding in a gradient near zero into a whole step.
    options = "train", *TINY, "loss=field", "optimizer=sgd", "optimizer.method.lr=1e-4"
    assert "Warning" not in run(*options, "trainer.devices=2", "device=cpu", "output=deux procédés")
    fork(*options, "output=one")
    one, two = fork.folder / "one", fork.folder / "deux procédés"
    same_training(two, one, tolerance=1e-5)
    curves = (pd.read_csv(f / "history.csv") for f in (one, two))
    pd.testing.assert_frame_equal(*curves, rtol=1e-4)
