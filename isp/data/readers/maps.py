"""A user's own permittivity maps: a scene family, or one map for a reconstruction."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import is_zipfile

import numpy as np
from numpy.random import Generator

from isp import checks
from isp.data.readers import names
from isp.data.readers.arrays import arrange
from isp.data.readers.contents import Contents, Variable, open_contents
from isp.data.readers.longform import place
from isp.data.readers.stated import ascending
from isp.physics.geometry import Geometry
from isp.scenes.family import split_indices

AXES = ("scene", "y", "x")
QUANTITIES = ("eps_r", "contrast")


@dataclass
class Maps:
    """Maps from a .mat, .npz, .npy, HDF5 or long-form CSV file, split 80/10/10.

    Options that are None are taken from the file; docs/measurement-files.md describes them.
    """

    path: str
    variable: str | None = None
    quantity: str | None = None
    axes: Sequence[str] | None = None
    rows: str | None = None
    time_convention: str | None = None
    size: float | None = None
    length_unit: str | None = None
    test_only: bool = False

    def __post_init__(self) -> None:
        with open_contents(self.path, dict(vars(self))) as contents:
            self._quantity = name = _find(contents, self.variable, self.quantity)
            self._maps, self._edges = _read(contents, name)
            for scene, _, _ in np.argwhere(~np.isfinite(self._maps))[:1]:
                raise ValueError(f"{contents[name].key} is not finite in map {scene} (from 0)")
            if name == "eps_r" and (self._maps == 0).any():
                raise ValueError("the maps hold zeros, which eps_r cannot: state quantity=contrast")
        self._splits, every = split_indices(len(self._maps)), np.arange(len(self._maps))
        if checks.flag("test_only", self.test_only):
            self._splits = {"train": every[:0], "val": every[:0], "test": every}

    def count(self, split: str) -> int:
        return len(self._splits[checks.choice("split", split, self._splits)])

    def __call__(self, geometry: Geometry, split: str, index: int, rng: Generator) -> np.ndarray:
        if not 0 <= index < self.count(split):
            raise ValueError(f"{self.path} has {self.count(split)} {split} maps, not {index + 1}")
        chi = self._maps[scene := self._splits[split][index]].astype(complex)
        chi = chi / geometry.eps_background - 1 if self._quantity == "eps_r" else chi
        down, across = _overlaps(geometry, chi.shape, [ends - ends.mean() for ends in self._edges])
        inside = down.sum(axis=0) @ np.abs(chi) @ across.sum(axis=0) * geometry.cell_size**2
        area = np.prod(np.ptp(self._edges, axis=1)) if self._edges else geometry.size**2
        if inside < 0.95 * np.abs(chi).mean() * area - 1e-6 * geometry.size**2:
            raise ValueError(f"{self.path}: map {scene}'s target reaches beyond the domain")
        return 1 + down @ chi @ across.T


def read_map(
    path: str | Path, geometry: Geometry, time_convention: str | None = None
) -> np.ndarray:
    """One map (N, N) on the geometry's cells, [y, x], NaN where the file gives no value."""
    with open_contents(path, {"time_convention": time_convention}) as contents:
        defaults = {"axes": "y x", "length_unit": "m", "rows": "y" not in contents and "ascending"}
        if (table := contents.table) and not any(table.header):
            grid, defaults["rows"] = table.cells.to_numpy(), "descending"
            cut = is_zipfile(Path(path).expanduser()) and "" in (grid[0, 0], grid[-1, -1])
            if cut and grid.shape != (geometry.pixels,) * 2:
                raise ValueError("a sheet drops its last empty cells: write NaN in the corners")
            notes = [variable for variable in contents.variables if not variable.table]
            contents = Contents([Variable("eps_r", lambda: grid), *notes], contents.stated)
        contents.stated |= {key: value for key, value in defaults.items() if key not in contents}
        region = contents.get("region") or contents.get("mask")
        if any(name in contents for name in QUANTITIES):
            name = _find(contents, None, None)
        else:
            name = _find(contents, region.key if region else None, "eps_r")
        maps, edges = _read(contents, name)
        if len(maps) > 1 or np.isinf(maps).any():
            raise ValueError("the file must hold one map, of numbers that are finite or NaN")
        image = maps[0] if name == "eps_r" else (1 + maps[0]) * geometry.eps_background
        down, across = _overlaps(geometry, image.shape, edges)
        if down.any(axis=0).sum() < 3 <= len(image):
            raise ValueError("the map barely meets the domain: end the names x and y in their unit")
        known = down @ ~np.isnan(image) @ across.T  # a cell needs half of its area to be known
        return down @ np.nan_to_num(image) @ across.T / np.where(known >= 0.5, known, np.nan)


def _find(contents: Contents, key: str | None, quantity: str | None) -> str:
    """Which of QUANTITIES the maps hold; `contents` then has them under that name."""
    wanted = [checks.choice("quantity", quantity, QUANTITIES)] if quantity else QUANTITIES
    if key is None and (held := [name for name in wanted if name in contents]):
        return held[0]
    others = [v.key for v in contents.variables if v.name not in (*names.SETTINGS, *AXES, "axes")]
    if key is None and len(others) != 1:
        raise ValueError(f"found no eps_r: state variable=NAME, among {contents.listing}")
    maps = contents.spelled(key or others[0])
    if (name := quantity or maps.name) not in QUANTITIES:
        raise ValueError(f"state what {maps.key} holds: quantity=eps_r or quantity=contrast")
    parts = [v for v in contents.variables if v.name == maps.name and v.part not in ("", maps.part)]
    for variable in (maps, *parts):
        variable.name, variable.renamed = name, True
    return name


def _read(contents: Contents, name: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """Maps (scene, y, x) under exp(-iwt), and their ends along y and x in metres, if known."""
    values, rows = contents.numbers(name, finite=False), contents.setting("rows")
    maps, centres = (_from_table if contents.table else _from_array)(contents, name, values)
    for axis, c in centres.items():
        even = np.linspace(c[0], c[-1], maps.shape[AXES.index(axis)])
        if len(c) != len(even) or np.abs(c - even).max() > 0.2 * np.ptp(c) / len(c):
            raise ValueError(f"{axis} must be {len(even)} evenly spaced values: check axes")
    if not rows and "y" not in centres:
        raise ValueError("state rows=ascending if y grows with the index, or else rows=descending")
    backwards = {axis for axis, c in centres.items() if c[0] > c[-1]}
    maps = ascending(rows or ("descending" if "y" in backwards else None), maps)
    maps = maps[..., ::-1] if "x" in backwards else maps
    if not (convention := contents.setting("time_convention")) and (maps.imag < 0).any():
        ask = "if they are loss, state time_convention=engineering, and otherwise physics"
        raise ValueError(f"{contents[name].key} has negative imaginary parts: {ask}")
    engineering = names.time_convention(convention or "physics") == "engineering"
    return maps.conj() if engineering else maps, _ends(contents, maps.shape[1:], len(centres) == 2)


def _from_table(contents: Contents, name: str, values: np.ndarray) -> tuple[np.ndarray, dict]:
    """Maps (scene, y, x), and the centres of their cells along y and x."""
    assert contents.table
    scene = contents.numbers("scene") if "scene" in contents else np.zeros(len(values))
    columns = scene, contents.numbers("y"), contents.numbers("x")
    (scenes, y, x), index = zip(*(np.unique(c, return_inverse=True) for c in columns), strict=True)
    rows = place((len(scenes), len(y), len(x)), index, contents.table.cells.index)
    for s, i, j in np.argwhere(rows < 0)[:1]:
        raise ValueError(f"no row for scene {scenes[s]:g}, x = {x[j]:g}, y = {y[i]:g}: truncated?")
    return values[rows], {"y": y, "x": x}


def _from_array(contents: Contents, name: str, values: np.ndarray) -> tuple[np.ndarray, dict]:
    start = f"{contents[name].key} has shape {values.shape}"
    if not (stated := contents.axes(name)):
        raise ValueError(f"{start}: state the order of its axes, as in axes=[scene,y,x]")
    axes = names.axis_names(stated, AXES)
    values = values.squeeze() if values.ndim > len(axes) else values
    if values.ndim != len(axes) and axes[values.ndim :] != ["scene"]:  # MATLAB drops a last 1
        raise ValueError(f"{start}, but axes=[{','.join(axes)}]")
    centres = {axis: contents.numbers(axis).squeeze() for axis in "yx" if axis in contents}
    return arrange(values, axes, AXES), {axis: c for axis, c in centres.items() if c.ndim == 1}


def _ends(contents: Contents, shape: tuple[int, ...], has_centres: bool) -> list[np.ndarray]:
    size = contents.stated.get("size")
    if size is not None or "size" in contents:
        size = contents["size"].one(contents.lengths("size")) if size is None else size
        return [checks.positive("size", size) * n / shape[1] * np.array([-0.5, 0.5]) for n in shape]
    if has_centres and min(shape) > 1 and (contents["x"].unit or contents.setting("length_unit")):
        ends = [np.array([c.min(), c.max()]) for c in map(contents.lengths, "yx")]
        return [e + np.diff(e) / (n - 1) * [-0.5, 0.5] for e, n in zip(ends, shape, strict=True)]
    if shape[0] != shape[1]:
        raise ValueError(f"a map of {shape} cells is not square: check axes, or state its size")
    return []


def _overlaps(geometry: Geometry, shape: tuple[int, ...], ends: list) -> list[np.ndarray]:
    """Along y and x, the share (N, count) of each of the geometry's cells that a map's covers."""
    ends = ends or [(-geometry.size / 2, geometry.size / 2)] * 2
    edges = [np.linspace(low, high, n + 1) for (low, high), n in zip(ends, shape, strict=True)]
    cells = [(edge - geometry.axis[:, None]) / geometry.cell_size for edge in edges]
    return [np.diff(np.clip(offsets, -0.5, 0.5), axis=1).round(12) for offsets in cells]
