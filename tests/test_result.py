import h5py
import numpy as np
import pytest
import torch
from scipy.io import loadmat

import isp

RIG = isp.Geometry(1.0, 2.0, 16, isp.ring(12, 3.0), isp.ring(12, 3.0))
DATA = isp.add_noise(RIG, isp.disk_series(RIG, 0.4, 1.5, (0.4, 0)), 30, seed=0)


@pytest.fixture(scope="module")
def one():
    return isp.reconstruct(RIG, DATA)


@pytest.fixture(scope="module")
def two():
    return isp.reconstruct(RIG, torch.tensor(np.stack([DATA, DATA.conj()])))


def test_it_prints_a_summary(one, two):
    assert str(one).splitlines()[0] == "auto: 1 scene on 16 x 16 cells"
    assert f"misfit     {one.misfit:.1%}" in str(one) and str(one).endswith("trusted    yes")
    assert str(two).endswith("trusted    1 of 2")
    assert "doubt      the image does not" in str(isp.reconstruct(RIG, 3 * DATA, "bp"))


def test_printing_many_scenes_starts_no_forward_solve():
    many = isp.reconstruct(RIG, np.stack([DATA] * 17), "bp")
    assert str(many).endswith("ask for them by name")
    assert f"misfit     {many.misfit[0]:.1%}" in str(many)


@pytest.mark.parametrize("suffix", [".h5", ".mat", ".NPZ"])
def test_saved_arrays_open_with_the_usual_tools(one, two, tmp_path, suffix):
    def saved(result, **options):
        result.save(path := str(tmp_path / f"scan{suffix}"), **options)
        if suffix == ".h5":
            with h5py.File(path) as file:
                return {name: file[name][()] for name in file} | dict(file.attrs)
        return loadmat(path, squeeze_me=True) if suffix == ".mat" else dict(np.load(path))

    values = saved(one)
    assert np.array_equal(values["eps_r"], one.eps_r) and np.array_equal(values["x"], RIG.axis)
    assert (values["method"], values["trusted"], values["format_version"]) == ("auto", 1, 1)
    assert list(saved(two)["trusted"]) == [1, 0]
    assert np.array_equal(saved(two, scene=1)["eps_r"], two.eps_r[1])


def test_the_picture_shows_in_a_notebook_and_saves(one, two, tmp_path):
    figure = two.plot(1)
    assert np.array_equal(figure.axes[0].images[0].get_array(), two.eps_r[1].real)
    assert "NOT TO BE TRUSTED" in figure.get_supxlabel()
    assert figure._repr_png_().startswith(b"\x89PNG")
    one.save(tmp_path / "scan.pdf")
    assert (tmp_path / "scan.pdf").read_bytes().startswith(b"%PDF")


def test_mistakes_are_named(one, two, tmp_path):
    with pytest.raises(ValueError, match="2 scenes: give scene="):
        two.plot()
    with pytest.raises(ValueError, match=r"\.h5, \.mat, \.npz"):
        one.save(tmp_path / "scan.txt")
    assert not any(tmp_path.iterdir())
