"""Every release must open the files in v1/ whole. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import isp
from isp.data.checkpoints import load_network
from isp.data.results import read_arrays
from isp.data.shards import VOLUME_FIELDS, Shard
from isp.files import read_json
from isp.metrics import METRICS, summarise
from isp.physics.operators import operators

V1 = Path(__file__).parent / "v1"
GEOMETRY = isp.Geometry(0.075, 0.05, 6, isp.ring(2, 0.75), isp.ring(3, 0.75))


def close(ours, theirs, tolerance=1e-4):
    theirs = np.asarray(theirs)
    np.testing.assert_allclose(np.asarray(ours), theirs, atol=tolerance * np.abs(theirs).max())


def test_a_scene_set():
    manifest = read_json(V1 / "manifest.json")
    shard = Shard(V1 / manifest["shards"][0], key=manifest["key"], first=0, split="train", seed=0)
    assert shard.geometry == isp.Geometry(**manifest["geometry"])
    assert not shard.geometry.differences(GEOMETRY)
    for row in range(manifest["count"]):
        chi = shard.read("chi", row)
        assert chi.imag.max() == pytest.approx(0.2)
        fields = isp.simulate(GEOMETRY, chi, int(shard.read("oversample", row)))
        for name in ("e_sca_mea", *VOLUME_FIELDS):
            close(shard.read(name, row), getattr(fields, name))
        close(shard.read("intensity", row), fields.e_tot.abs().square().sum(0))
        close(shard.read("bp", row), isp.reconstruct(GEOMETRY, fields.e_sca_mea, "bp").chi)
    close(read_arrays(V1 / "kernel.h5")["g_doi"], operators(GEOMETRY).kernel)


@pytest.mark.parametrize("name", ["model.ckpt", "last.ckpt", "model.safetensors"])
def test_a_checkpoint(name):
    network, examples = load_network(V1 / name), read_arrays(V1 / "examples.h5")
    assert not network.geometry.differences(GEOMETRY)
    record = {"loss": "current", "train_snr": 20, "train_scenes": "disks", "seed": 0}
    assert network.training_record == record
    field = isp.simulate(GEOMETRY, torch.from_numpy(examples["chi"]), 1).e_sca_mea
    close(network(field), examples["network/inf"], 2e-3)


def test_scores():
    examples, table = read_arrays(V1 / "examples.h5"), pd.read_csv(V1 / "scenes.csv")
    results = read_json(V1 / "metrics.json")["results"]
    assert [(row["solver"], row["test_snr"]) for row in results] == [
        ("bp", None),
        ("network", None),
    ]
    for row in results:
        scenes = table[table.solver == row["solver"]]
        error = examples[f"{row['solver']}/inf"] - examples["chi"]
        close(scenes.mse, np.mean(np.abs(error) ** 2, (1, 2)))
        for metric in METRICS:
            assert row[metric] == pytest.approx(summarise(scenes[metric]), rel=1e-3)


def test_an_image():
    arrays, details = read_arrays(V1 / "result.h5"), read_json(V1 / "result.json")
    close(arrays["eps_r"], 1 + read_arrays(V1 / "examples.h5")["network/inf"][0])
    close([arrays["x"], arrays["y"]], [GEOMETRY.axis] * 2)
    assert arrays["misfit_history"].tolist() == details["misfit_history"]


@pytest.mark.parametrize("name", ["scattered", "horns"])
def test_a_finished_inversion_is_recognised(fork, name):
    """The field of horns.npz was calibrated, and its last digits are now others."""
    shutil.copytree(V1 / "inverted" / name, fork.folder / "run")
    (fork.folder / "run/result.png").touch()  # which is not kept here
    job = "invert", f"input={V1 / 'inverted' / name}.npz", "method=bp", "output=run"
    assert "Already done" in fork(*job)
    assert "another job" in fork.fails(*job, "bounds=[1,2]")


def test_an_interrupted_run_is_recognised_and_resumed(fork):
    """It stopped after one epoch. uninterrupted.csv is how version 1 went on."""
    shutil.copytree(V1 / "interrupted", fork.folder / "run")
    geometry = "pixels=6", "size=0.05", "sources.count=2", "receivers.count=3"
    options = "data=disks data.train=4 data.val=2 data.test=2 model.widths=[2,2] batch_size=2"
    options += " trainer.epochs=3 loss=current output=run optimizer=adamw"  # its default then
    assert "| 0/6" not in fork("train", *(f"geometry.{g}" for g in geometry), *options.split())
    ours, theirs = (pd.read_csv(fork.folder / f"run/{n}.csv") for n in ("history", "uninterrupted"))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3)


def test_a_record_of_bims_study_is_recognised(fork):
    """Version 1 also recorded the table from which that study took data.test."""
    job = "evaluate", "+study=bim", "scale=smoke", "data=polygons", "test_snr=20", "output=out"
    fork(*job, "solver.iterations=1")
    (path,) = fork.folder.glob("out/*/*/run.json")
    record = json.loads(path.read_text())
    record["identity"] |= {"scenes_by_scale.paper": 2000, "scenes_by_scale.smoke": 2}
    del record["identity"]["verdict=false"]
    path.write_text(json.dumps({key: record[key] for key in record.keys() - {"files"}}))
    assert "Already done" in fork(*job, "solver.iterations=1")


def test_todays_files_hold_all_that_version_1_promises(trained):
    def names(folder):
        metrics = json.loads((folder / "metrics.json").read_text())["results"][0]
        columns, checkpoint = pd.read_csv(folder / "scenes.csv"), torch.load(folder / "model.ckpt")
        return [set(part) for part in (metrics, metrics["mse"], columns, checkpoint)]

    assert all(old <= new for old, new in zip(names(V1), names(trained), strict=True))
    shard = next(trained.parent.glob("data/*-train-*/shard-00000.h5"))
    assert set(read_arrays(V1 / shard.name)) <= set(read_arrays(shard))
