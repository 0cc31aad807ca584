import io
import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve

import isp
from isp.data import shards
from isp.data.scene_set import SceneSet
from isp.scenes import Disks
from tests.forked import RIG, contents

FAMILY = Disks(eps_r=[1.2, 2], loss=[0, 0.5])


@pytest.fixture
def scenes(tmp_path):
    return SceneSet(tmp_path, "disks", RIG, FAMILY, "train", 5, volume_fields=shards.VOLUME_FIELDS)


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def test_h5py_alone_reads_the_physics(scenes):
    scenes.generate()
    manifest = json.loads((scenes.folder / "manifest.json").read_text())
    assert (manifest["count"], manifest["shards"]) == (5, ["shard-00000.h5"])
    with h5py.File(scenes.paths[0]) as file, h5py.File(scenes.folder / "kernel.h5") as kernel:
        attributes, g_doi = dict(file.attrs), kernel["g_doi"][()]
        stored = {name: file[name][()] for name in file}
    expected = {"name": "disks", "split": "train", "seed": 0, "first": 0, "format_version": 1}
    assert attributes == expected | {"key": scenes.key}
    assert isp.Geometry(**json.loads(stored["geometry"])) == RIG
    fields = isp.simulate(RIG, stored["chi"], 1)
    for name in ("e_sca_mea", "e_tot", "j", "e_sca_doi"):
        close(stored[name], getattr(fields, name))
    close(stored["bp"], isp.reconstruct(RIG, stored["e_sca_mea"], "bp").chi)
    close(stored["intensity"], np.sum(np.abs(stored["e_tot"]) ** 2, 1))
    close(stored["e_sca_doi"][3, 1], fftconvolve(g_doi, stored["j"][3, 1], "valid"))


def test_a_fine_share_is_simulated_on_split_cells(scenes):
    scenes = replace(scenes, count=4, fine_share=0.5, volume_fields=())
    scenes.generate()
    assert scenes.read("oversample", range(4)).tolist() == [1, 2, 1, 2]
    close(
        scenes.read("e_sca_mea", [3]),
        isp.simulate(RIG, scenes.read("chi", [3]), 2).e_sca_mea.numpy(),
    )
    with h5py.File(scenes.paths[0]) as file:
        assert set(file) == {"bp", "chi", "e_sca_mea", "geometry", "oversample"}


def test_the_key_follows_all_that_determines_a_set(scenes):
    changes = [
        {},
        {"geometry": RIG.replace(kernel="richmond")},
        {"geometry": RIG.replace(amplitude=2)},
        {"geometry": RIG.replace(receivers=isp.ring(8, 0.75, 1))},
        {"geometry": RIG.replace(mask=1 - np.eye(4, 8))},
        {"family": replace(FAMILY, eps_r=[1.2, 2.01])},
        {"split": "val"},
        {"count": 4},
        {"seed": 1},
        {"oversample": 2},
        {"fine_share": 0.5},
        {"volume_fields": ["j"]},
    ]
    assert len({replace(scenes, **change).key for change in changes}) == len(changes)
    same = replace(scenes, family=lambda *a: FAMILY(*a), volume_fields=["j", "e_sca_doi", "e_tot"])
    assert same.key == scenes.key


def test_only_missing_shards_are_simulated(scenes):
    scenes = replace(scenes, count=102)
    scenes.generate(part=1, parts=2)
    assert [path.exists() for path in scenes.paths] == [False, True]
    assert not (scenes.folder / "manifest.json").exists()
    before = contents(scenes.folder)[scenes.paths[1]]
    scenes.generate()
    assert contents(scenes.folder)[scenes.paths[1]] == before
    assert (scenes.folder / "manifest.json").exists()
    drawn = np.stack([isp.scenes.draw(FAMILY, RIG, "train", n) for n in (101, 0, 99)])
    assert np.array_equal(scenes.read("chi", [101, 0, 99]), drawn)

    scenes.paths[0].unlink()
    shutil.copy(scenes.paths[1], scenes.paths[0])
    with pytest.raises(ValueError, match=r"shard-00000.h5 is damaged \(it holds other scenes"):
        replace(scenes).read("chi", [0])


@pytest.mark.parametrize("damage", ["flip", "wipe", "cut"])
def test_damage_anywhere_is_noticed_or_harmless(scenes, damage):
    scenes = replace(scenes, count=2, geometry=RIG.replace(pixels=8))
    scenes.generate()

    def read():
        fresh = shards.Shard(path)
        return [fresh.read(name, row) for name in ("chi", "e_sca_mea", "e_tot") for row in (0, 1)]

    path = scenes.paths[0]
    whole, expected, noticed = path.read_bytes(), read(), 0
    for start in range(0, len(whole), 97 if damage == "flip" else 499):
        middle = {"flip": bytes([whole[start] ^ 0x10]), "wipe": bytes(4096), "cut": b""}[damage]
        path.unlink()
        path.write_bytes(whole[:start] + middle + (middle and whole[start + len(middle) :]))
        try:
            values = read()
        except ValueError as error:
            assert str(path) in str(error) and "Delete it" in str(error)
            noticed += 1
        else:
            torch.testing.assert_close(values, expected, rtol=0, atol=0, msg=f"byte {start}")
    assert noticed > 10


def test_the_size_on_disk_is_foreseen(scenes):
    scenes = replace(scenes, count=20)
    scenes.generate()
    filled = float((scenes.read("chi", range(20)) != 0).float().mean())
    foreseen = 20 * shards.scene_bytes(RIG, scenes.volume_fields, filled)
    assert foreseen == pytest.approx(scenes.paths[0].stat().st_size, rel=0.15)


def test_a_scene_set_is_a_dataset_that_simulates_what_it_is_asked_for(tmp_path):
    geometry = RIG.replace(wavelength=[0.075, 0.1])
    scenes = isp.SceneSet(str(tmp_path), "disks", geometry, FAMILY, "test", 502)
    last = scenes[-1]
    assert [path.exists() for path in scenes.paths] == [False, True]
    close(last.e_sca_mea, isp.simulate(geometry, last.chi, 1).e_sca_mea.numpy())
    (batch,) = torch.utils.data.DataLoader(torch.utils.data.Subset(scenes, [500, 501]), 2)
    assert batch.e_sca_mea.shape == (2, 2, 4, 8) and torch.equal(batch.chi[1], last.chi)
    with h5py.File(scenes.paths[1]) as file:  # beside the set's own handle
        assert file["bp"].shape == (2, 16, 16)
    with pytest.raises(IndexError):
        scenes[502]


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("call", ["seek", "write", "truncate", "flush"])
def test_a_signal_inside_hdf5_waits_until_the_file_is_closed(scenes, monkeypatch, ctrl_c, call):
    """Each call that HDF5 makes on its stream, from creating to closing, brings a Ctrl-C."""
    streams, raised = [], []

    def interrupted(self, *arguments):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raised.append(call)
            raise
        return getattr(io.FileIO, call)(self, *arguments)

    def opened(path, mode):
        streams.append(type("Stream", (io.FileIO,), {call: interrupted})(path, mode))
        return streams[-1]

    monkeypatch.setattr(Path, "open", opened)
    with pytest.raises(KeyboardInterrupt):
        scenes.generate()
    assert not raised and streams[0].closed and not list(scenes.folder.glob("*.h5*"))
