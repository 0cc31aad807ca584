import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import isp
from isp.scenes import (
    SPLITS,
    Austria,
    Blobs,
    Boxes,
    Digits,
    Disks,
    Letters,
    Mixture,
    Patches,
    Polygons,
    Shrunk,
    Strokes,
    draw,
)
from isp.scenes.digits import _bundled, _official

PAPER = isp.Geometry.paper()


def test_no_digit_is_in_two_splits():
    splits = [{digit.tobytes() for digit in _bundled(split)} for split in SPLITS]
    assert [len(split) for split in splits] == [2500, 500, 2000]
    assert len(set.union(*splits)) == 5000


def test_official_training_digits_are_in_no_test_set(shared_data):
    folder = str(shared_data / "mnist")
    sets = [_official(folder, split) for split in SPLITS] + [_bundled("val"), _bundled("test")]
    distinct = [{digit.tobytes() for digit in digits} for digits in sets]
    assert len(sets[2]) == 10_000
    assert len(set.union(*distinct)) == sum(map(len, distinct))


def test_a_digit_is_upright_and_cut_at_a_third(tmp_path):
    image = np.zeros((28, 28), np.uint8)
    image[:7, :14], image[21:, 14:] = 240, 70  # bright at the top left, faint at the bottom right
    header = np.array([0x803, 1, 28, 28], ">u4").tobytes()
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + image.tobytes()))
    chi = draw(Digits(eps_r=[3, 3], folder=str(tmp_path)), PAPER, "test", 0)
    assert (chi[48:, :32] == 2).all()
    assert not chi[:46].any() and not chi[:, 34:].any()


def test_bad_mnist_folders(tmp_path):
    with pytest.raises(ValueError, match="has no t10k-images"):
        draw(Digits(folder=str(tmp_path)), PAPER, "test", 0)
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(np.array([0x803, 9, 28, 28], ">u4").tobytes())
    with pytest.raises(ValueError, match="not a whole MNIST"):
        draw(Digits(folder=str(tmp_path)), PAPER, "test", 0)


@given(
    st.sampled_from([Digits, Polygons, Disks, Blobs, Letters, Strokes, Boxes, Patches]),
    st.integers(0, 10**6),
)
def test_scenes_are_seeded_and_within_their_ranges(kind, index):
    family = kind(eps_r=[2, 4], loss=[0.1, 0.5])
    chi = draw(family, PAPER, "train", index)
    assert np.array_equal(chi, draw(family, PAPER, "train", index))
    assert not np.array_equal(chi, draw(family, PAPER, "test", index))
    values = chi[chi != 0]
    assert len(values) or kind in (Polygons, Disks)  # whose smallest can fall between cells
    assert ((values.real >= 1) & (values.real <= 3)).all()
    assert ((values.imag >= 0.1) & (values.imag <= 0.5)).all()


@given(st.integers(0, 10**6))
def test_a_polygon_is_regular_and_whole(index):
    chi = draw(Polygons(parts=[1, 1], radius=[0.25, 0.25]), PAPER.replace(pixels=256), "val", index)
    areas = [n / 2 * 0.25**2 * np.sin(2 * np.pi / n) for n in range(3, 8)]
    assert min(abs((chi != 0).mean() / area - 1) for area in areas) < 0.015


@given(st.floats(0.1, 1))
def test_a_shrunk_scene_keeps_its_values_and_loses_area(share):
    whole, small = (draw(f, PAPER, "test", 0) for f in (Austria(), Shrunk(Austria(), [share] * 2)))
    assert small.sum() == pytest.approx(share**2 * whole.sum(), rel=1e-4)
    assert small.real.max() <= 1 + 1e-6
    assert not small[abs(PAPER.axis) > share * PAPER.size / 2 + PAPER.cell_size].any()


def test_austria():
    geometry = PAPER.replace(pixels=280)  # 50 cells a wavelength

    def at(chi, x, y):
        return chi[round(140 + 50 * y), round(140 + 50 * x)].real

    chi = draw(Austria(left=1.5, right=3, annulus=4), geometry, "test", 0)
    points = [(-0.7, 1.4), (0.7, 1.4), (0, -1.8), (0, -0.7)]
    assert [at(chi, *point) for point in points] == [0.5, 2, 3, 0]
    assert (chi == 3).sum() / 50**2 == pytest.approx(np.pi * (1.4**2 - 0.7**2), rel=0.01)
    varied = [draw(Austria(vary=True), geometry, "test", index) for index in (4, 9, 14)]
    parts = [[at(chi, *point) for point in points[:3]] for chi in varied]
    assert parts == [[4, 4, 4], [1, 1, 4], [4, 1, 1]]


def test_a_mixture_follows_its_weights():
    parts = {
        "a": {"weight": 3, "family": Austria(2, 2, 2)},
        "b": {"weight": 1, "family": Austria(3, 3, 3)},
    }
    peaks = [draw(Mixture(parts), PAPER, "train", index).real.max() for index in range(400)]
    assert np.mean(peaks) == pytest.approx(1.25, abs=0.07)
