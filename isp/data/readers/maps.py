"""A user's own permittivity maps, as a scene family."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from isp import checks
from isp.data.readers import names
from isp.data.readers.arrays import arrange
from isp.data.readers.contents import Contents, open_contents
from isp.data.readers.table import Table
from isp.physics.geometry import Geometry
from isp.scenes.family import split_indices

AXES = ("scene", "y", "x")
QUANTITIES = ("eps_r", "contrast")


@dataclass
class Maps:
    """Maps from a .mat, .npz, .npy, HDF5 or long-form CSV file, split 80/10/10.

    Options that are None are taken from the file.

    Args:
        variable: the variable or column that holds the maps.
        quantity: "eps_r", or "contrast" for eps_r / eps_background - 1.
        axes: the order of scene, y and x.
        rows: "ascending" if y grows with the index, "descending" if the first row is the top.
        time_convention: "physics" if loss is a positive imaginary part, else "engineering".
        size: width of a map, metres. By default a map without coordinates fills the domain.
        length_unit: of the file's x and y.
        test_only: put every map in the test split, in the file's order.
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
            self._quantity = self._find(contents)
            label, values = contents.spelled(self._quantity), contents.numbers(self._quantity)
            if contents.table is None:
                maps, x, y = _from_array(contents, self._quantity, values)
            else:
                maps, x, y = _from_table(contents, contents.table, values)
            self._maps = self._checked(contents, label, maps)
            self._extent = self._measure(contents, x, y)
        self._splits = split_indices(len(maps))
        if checks.flag("test_only", self.test_only):
            self._splits = {
                "train": np.arange(0),
                "val": np.arange(0),
                "test": np.arange(len(maps)),
            }

    def count(self, split: str) -> int:
        return len(self._splits[checks.choice("split", split, self._splits)])

    def __call__(self, geometry: Geometry, split: str, index: int, rng: Generator) -> NDArray:
        if not 0 <= index < self.count(split):
            raise ValueError(f"{self.path} has {self.count(split)} {split} maps, not {index + 1}")
        scene = self._splits[split][index]
        chi = self._maps[scene].astype(complex)
        if self._quantity == "eps_r":
            chi = chi / geometry.background - 1
        extent = self._extent or (geometry.size, geometry.size)
        down, across = (_overlap(geometry, *side) for side in zip(chi.shape, extent, strict=True))
        inside = down.sum(axis=0) @ np.abs(chi) @ across.sum(axis=0) * geometry.cell_size**2
        if inside < 0.95 * np.abs(chi).mean() * np.prod(extent) - 1e-6 * geometry.size**2:
            raise ValueError(
                f"{self.path}: map {scene} is {extent[1]:g} m wide, and its target reaches "
                f"beyond the domain of {geometry.size:g} m"
            )
        return 1 + down @ chi @ across.T

    def _find(self, contents: Contents) -> str:
        """Which of QUANTITIES the maps hold; `contents` then has them under that name."""
        held = [name for name in QUANTITIES if name in contents]
        stated = self.quantity and checks.choice("quantity", self.quantity, QUANTITIES)
        if self.variable is None and (stated in held or (held and not stated)):
            return stated or held[0]
        if self.variable is None and len(contents.loaders) > 1:
            raise ValueError(f"found no maps: state variable=NAME, among {contents.listing}")
        key = contents.spelling(self.variable or next(iter(contents.loaders), "eps_r"))
        label = contents.labels[key]
        quantity = stated or label.name
        if quantity not in QUANTITIES:
            raise ValueError(f"state what {key} holds: quantity=eps_r or quantity=contrast")
        for other, part in contents.labels.items():
            if other == key or (part.name == label.name and part.part not in ("", label.part)):
                contents.rename(other, part._replace(name=quantity))
        return quantity

    def _checked(self, contents: Contents, label: str, maps: NDArray) -> NDArray:
        if (bad := np.argwhere(~np.isfinite(maps))).size:
            raise ValueError(f"{label} is not finite in map {bad[0, 0]} (from 0)")
        if self._quantity == "eps_r" and (maps == 0).any():
            raise ValueError(f"{label} holds zeros, which eps_r cannot: state quantity=contrast")
        convention = contents.setting("time_convention")
        if convention is None and (maps.imag < 0).any():
            raise ValueError(
                f"{label} has negative imaginary parts: if they are loss, state "
                "time_convention=engineering, and otherwise time_convention=physics"
            )
        return maps.conj() if names.is_engineering(convention or "physics") else maps

    def _measure(
        self, contents: Contents, x: NDArray | None, y: NDArray | None
    ) -> tuple[float, float] | None:
        """A map's height and width in metres, if they are known."""
        _, height, width = self._maps.shape
        size = self.size
        if size is None and "size" in contents:
            size = contents.lengths("size").item()
        if size is not None:
            return checks.positive("size", size) * height / width, size
        if x is not None and y is not None and min(height, width) > 1:
            units = [contents.unit(axis) or contents.setting("length_unit") for axis in "yx"]
            if all(units):
                down, across = (names.scale("length_unit", unit, names.LENGTHS) for unit in units)
                return down * height * abs(y[1] - y[0]), across * width * abs(x[1] - x[0])
        if height != width:
            raise ValueError(
                f"the maps are {height} x {width} cells, which is not square: "
                "check axes, or state their width in metres, as in size=0.2"
            )
        return None


def _from_array(
    contents: Contents, quantity: str, values: NDArray
) -> tuple[NDArray, NDArray | None, NDArray | None]:
    label = contents.spelled(quantity)
    if (stated := contents.axes(quantity)) is None:
        example = "y,x" if values.ndim == 2 else "scene,y,x"
        raise ValueError(
            f"{label} has shape {values.shape}: state the order of its axes, as in axes=[{example}]"
        )
    axes = names.axis_names(stated, AXES)
    values = values.squeeze() if values.ndim > len(axes) else values
    if values.ndim != len(axes) and axes[values.ndim :] != ["scene"]:  # MATLAB drops a last 1
        raise ValueError(f"{label} has shape {values.shape}, but axes=[{','.join(axes)}]")
    maps = arrange(values, axes, AXES)
    y, x = (_centres(contents, "yx"[n], maps.shape[n + 1]) for n in (0, 1))
    rows = contents.setting("rows")
    if rows is None and y is None:
        raise ValueError(
            f"state which way y runs in {label}: rows=ascending if it grows with the index, "
            "or rows=descending if the first row is the top, as in a picture"
        )
    if rows is None and y is not None:
        rows = "descending" if y[0] > y[-1] else "ascending"
    if checks.choice("rows", rows, ("ascending", "descending")) == "descending":
        maps = maps[:, ::-1]
    return (maps[:, :, ::-1] if x is not None and x[0] > x[-1] else maps), x, y


def _centres(contents: Contents, axis: str, count: int) -> NDArray | None:
    if axis not in contents or (values := contents.numbers(axis).squeeze()).ndim != 1:
        return None
    if len(values) != count:
        raise ValueError(f"{axis} has {len(values)} values, but the maps have {count}: check axes")
    return _even(axis, values)


def _from_table(
    contents: Contents, table: Table, values: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    if not (contents.is_column("x") and contents.is_column("y")):
        raise ValueError(f"a table of maps needs columns x and y; it has {contents.listing}")
    columns = [
        contents.numbers(axis) if contents.is_column(axis) else np.zeros(len(values))
        for axis in AXES
    ]
    (scenes, y, x), index = zip(*(np.unique(c, return_inverse=True) for c in columns), strict=True)
    rows = table.place((len(scenes), len(y), len(x)), index, "scene, x and y")
    if (missing := np.argwhere(rows < 0)).size:
        s, i, j = missing[0]
        raise ValueError(
            f"no row for scene {scenes[s]:g}, x = {x[j]:g}, y = {y[i]:g}: the file may be truncated"
        )
    descending = contents.setting("rows") == "descending"
    return values[rows[:, ::-1] if descending else rows], _even("x", x), _even("y", y)


def _even(axis: str, centres: NDArray) -> NDArray:
    """Evenly spaced centres, without the rounding that they were saved with."""
    even = np.linspace(float(centres.real[0]), float(centres.real[-1]), len(centres))
    if len(even) > 1 and not np.abs(centres - even).max() < 0.2 * abs(even[1] - even[0]):
        raise ValueError(f"{axis} must be evenly spaced")
    return even


def _overlap(geometry: Geometry, count: int, length: float) -> NDArray:
    """The share (N, count) of each of the geometry's cells that each of a map's covers."""
    edges = np.linspace(-length / 2, length / 2, count + 1)
    covered = np.clip((edges - geometry.axis[:, None]) / geometry.cell_size, -0.5, 0.5)
    return np.diff(covered, axis=1).round(12)
