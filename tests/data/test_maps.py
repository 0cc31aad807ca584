"""Users' permittivity maps."""

import numpy as np
import pytest
from openpyxl import Workbook
from scipy.io import savemat

from isp.data.readers import Maps, read_map
from isp.data.results import WRITERS
from isp.physics.geometry import Geometry

GEOMETRY = Geometry.paper(size=0.4, pixels=4)
EPS_R = 1 + np.random.default_rng(0).random((3, 4, 4)) * (1 + 0.5j)
PLAIN = {"axes": ["scene", "y", "x"], "rows": "ascending"}


def scenes(maps, geometry=GEOMETRY, split="test"):
    return np.array([maps(geometry, split, n, None) for n in range(maps.count(split))])


def save(folder, **content):
    np.savez(folder / "maps.npz", **content)
    return folder / "maps.npz"


def table(folder, count=None):
    rows = [
        f"{s};{100 * j - 150};{100 * i - 150};{value.real};{value.imag}".replace(".", ",")
        for (s, i, j), value in np.ndenumerate(EPS_R)
    ]
    lines = ["Scene;x (mm);y (mm);Re eps_r;Im eps_r", *rows[::-1][:count], ""]
    (folder / "maps.csv").write_text("\n".join(lines))
    return folder / "maps.csv"


def test_stated_conventions_are_converted(tmp_path):
    savemat(tmp_path / "a.mat", {"A": (EPS_R - 1).conj()[:, ::-1].T, "B": 0})
    options = {"axes": ["x", "y", "scene"], "rows": "descending", "time_convention": "engineering"}
    maps = Maps(tmp_path / "a.mat", "A", "contrast", test_only=True, **options)
    np.testing.assert_allclose(scenes(maps), EPS_R)


def test_a_file_that_states_its_conventions_needs_no_options(tmp_path):
    down = -GEOMETRY.axis
    path = save(tmp_path, eps_r=EPS_R[:, ::-1, ::-1], axes="scene y x", x_m=down, y_m=down)
    lossy = GEOMETRY.replace(background=2 + 1j)
    np.testing.assert_allclose(scenes(Maps(path, test_only=True), lossy), EPS_R / (2 + 1j))
    np.testing.assert_allclose(scenes(Maps(table(tmp_path), test_only=True)), EPS_R)


def test_maps_are_resampled_by_area(tmp_path):
    path = save(tmp_path, eps_r=EPS_R)
    maps = Maps(path, test_only=True, **PLAIN)
    halved = EPS_R.reshape(3, 2, 2, 2, 2).mean(axis=(2, 4))
    np.testing.assert_allclose(scenes(maps, GEOMETRY.replace(pixels=2)), halved)
    np.testing.assert_allclose(scenes(maps, GEOMETRY.replace(pixels=7)).mean(), EPS_R.mean())
    padded = np.pad(halved, [(0, 0), (1, 1), (1, 1)], constant_values=1)
    np.testing.assert_allclose(scenes(Maps(path, size=0.2, test_only=True, **PLAIN)), padded)
    with pytest.raises(ValueError, match="beyond the domain"):
        scenes(Maps(path, size=0.8, **PLAIN))


@pytest.mark.parametrize(("total", "counts"), [(1, [0, 0, 1]), (3, [1, 1, 1]), (50, [40, 5, 5])])
def test_splits_are_disjoint(tmp_path, total, counts):
    labels = np.arange(total) + 1.0
    maps = Maps(save(tmp_path, eps_r=labels[:, None, None] * np.ones((4, 4))), **PLAIN)
    parts = [scenes(maps, split=split) for split in ("train", "val", "test")]
    assert [len(part) for part in parts] == counts
    np.testing.assert_allclose(sorted(m[0, 0].real for part in parts for m in part), labels)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ({"eps_r": EPS_R}, {}, r"axes=\[scene,y,x\]"),
        ({"eps_r": EPS_R}, {"axes": PLAIN["axes"]}, "rows=ascending"),
        ({"eps_r": EPS_R}, PLAIN | {"axes": ["y", "x", "scene"]}, "not square"),
        ({"eps_r": EPS_R.conj()}, PLAIN, "time_convention=engineering"),
        ({"eps_r": EPS_R * 0}, PLAIN, "quantity=contrast"),
        ({"eps_r": EPS_R * [[[1]], [[np.nan]], [[1]]]}, PLAIN, "not finite in map 1"),
        ({"A": EPS_R}, PLAIN, "quantity=eps_r"),
        ({"A": EPS_R, "B": EPS_R}, PLAIN, "variable=NAME, among A, B"),
    ],
)
def test_what_is_unclear_stops(tmp_path, content, options, message):
    with pytest.raises(ValueError, match=message):
        Maps(save(tmp_path, **content), **options)


def test_a_truncated_table_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no row for scene 0, x = -150, y = -150"):
        Maps(table(tmp_path, count=47))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_result_is_read_back_in_its_place(tmp_path, suffix):
    path, axis = tmp_path / f"result{suffix}", GEOMETRY.axis
    WRITERS[suffix](path, {"eps_r": EPS_R[0], "std": EPS_R[1].real, "x": axis, "y": axis})
    np.testing.assert_allclose(read_map(path, GEOMETRY), EPS_R[0])
    wider = read_map(path, GEOMETRY.replace(size=0.6, pixels=6))
    np.testing.assert_allclose(wider, np.pad(EPS_R[0], 1, constant_values=np.nan))


def test_an_array_ascends_unless_it_says_otherwise(tmp_path):
    np.save(tmp_path / "a.npy", EPS_R[0].conj())
    np.testing.assert_allclose(read_map(tmp_path / "a.npy", GEOMETRY, "engineering"), EPS_R[0])
    path = save(tmp_path, region=np.tri(4, dtype=bool), rows="descending")
    np.testing.assert_array_equal(read_map(path, GEOMETRY), np.tri(4)[::-1])


def test_a_grid_has_its_top_first_and_keeps_empty_cells(tmp_path):
    rows = [[None] * 4, [None, 2, 3, 4], [5, "6+1i", 7, "NaN"], [8, 9, 10, 11]]
    nan = np.nan
    expected = np.array([[8, 9, 10, 11], [5, 6 + 1j, 7, nan], [nan, 2, 3, 4], [nan] * 4])
    lines = [",".join(str(cell or "") for cell in row) + "\n" for row in rows]
    (tmp_path / "a.csv").write_text("".join(lines))
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for name in ("a.csv", "a.xlsx"):
        np.testing.assert_allclose(read_map(tmp_path / name, GEOMETRY), expected)
    coarse = read_map(tmp_path / "a.csv", GEOMETRY.replace(pixels=2))
    np.testing.assert_allclose(coarse, [[7 + 0.25j, 28 / 3], [nan, 3.5]])
    with pytest.raises(ValueError, match="NaN in the corners"):
        read_map(tmp_path / "a.xlsx", GEOMETRY.replace(pixels=8))
