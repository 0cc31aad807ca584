import json

import h5py
import numpy as np
import pytest
from matplotlib.image import imread

import isp
from tests.forked import RIG, contents

YAML = """
wavelength: 0.075
size: 0.1
pixels: 16
time_convention: physics
sources: {count: 8, radius: 0.75}
receivers: {count: 12, radius: 0.75}
"""
OPTIONS = ("invert", "input=scan.npz", "geometry=rig.yaml", "output=run")


@pytest.fixture
def field(tmp_path):
    """Of a square at x = 25 mm, y = -12.5 mm."""
    chi = np.zeros((16, 16))
    chi[4:8, 10:14] = 0.5
    geometry = RIG.replace(sources=isp.ring(8, 0.75), receivers=isp.ring(12, 0.75))
    field = isp.simulate(geometry, chi, 1).e_sca_mea
    np.savez(tmp_path / "scan.npz", e_sca=field)
    (tmp_path / "rig.yaml").write_text(YAML)
    return field


def test_the_outputs_put_the_target_where_it_is(fork, field):
    fork(*OPTIONS)
    with h5py.File(fork.folder / "run/result.h5") as file:
        eps_r, x, y = (file[name][()] for name in ("eps_r", "x", "y"))
        attributes, history = dict(file.attrs), file["misfit_history"][()]
    weight = (eps_r.real - 1) ** 2 / np.sum((eps_r.real - 1) ** 2)
    assert (weight.sum(0) @ x, weight.sum(1) @ y) == pytest.approx((0.025, -0.0125), abs=0.003)
    details = json.loads((fork.folder / "run/result.json").read_text())
    assert details["method"] == "auto" and details["misfit"] < 0.05
    assert attributes.items() <= details.items() and details["misfit_history"] == list(history)
    assert imread(fork.folder / "run/result.png").std() > 0.1


def test_doubts_are_repeated_when_the_job_is_already_done(fork, field):
    noise = np.random.default_rng(0).normal(size=field.shape)
    np.savez(fork.folder / "scan.npz", e_sca=noise * field)
    assert "NOT TO BE TRUSTED" in fork(*OPTIONS, "method=bp", "snr=30")
    again = fork(*OPTIONS, "method=bp", "snr=30")
    assert "Already done" in again and "NOT TO BE TRUSTED" in again


def test_changed_files_make_another_job(fork, field):
    fork(*OPTIONS, "method=bp")
    before = contents(fork.folder / "run")
    (fork.folder / "rig.yaml").write_text(YAML.replace("physics", "engineering"))
    assert "another job (the field was" in fork.fails(*OPTIONS, "method=bp")
    np.savez(fork.folder / "scan.npz", e_sca=2 * field)
    assert "another job (the input file was" in fork.fails(*OPTIONS, "method=bp")
    assert contents(fork.folder / "run") == before
