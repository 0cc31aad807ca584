"""Measurements stored as a table, with one row for each source, receiver and frequency."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from isp import checks
from isp.data.readers.arrays import read_fields
from isp.data.readers.contents import Contents
from isp.data.readers.stated import TOLERANCE, Recording, Setup, data_shape, merge, read_setup
from isp.data.readers.table import Table


def read_longform(contents: Contents, table: Table, given: Setup) -> Recording:
    if not any(table.header):
        raise ValueError(f"no header above {table.cells.index[0]} names the columns")
    if scenes := contents.get("scene"):
        values, scene = scenes.numbers(), contents.stated.get("scene")
        if scene not in (*values, None) or (scene is None and np.ptp(values)):
            raise ValueError(f"state scene=N, one of {values.min():g} to {values.max():g}")
        table.cells = table.cells[values == (values[0] if scene is None else scene)]
    if mask := contents.get("mask"):
        table.cells = table.cells[mask.flags()]
    fields, found = read_fields(contents), read_setup(contents, given.get("time_convention"))
    places = table.cells.index.to_numpy()

    first, frequency, index = np.zeros(1, int), np.zeros(len(places), int), {}
    if contents.is_column("frequency") or contents.is_column("wavelength"):
        found["wavelength"], first, frequency = np.unique(found["wavelength"], True, True)
    elif len((given | found).get("wavelength", [])) > 1:
        raise ValueError("the geometry has several frequencies, but there is no frequency column")
    if contents.is_column("background"):
        same = found["background"][first][frequency] == found["background"]
        contents["background"].require(same, "must have one value at each frequency")
        found["background"] = found["background"][first]
    if contents.is_column("plane_waves"):
        found["plane_waves"], _, index["sources"] = np.unique(found["plane_waves"], True, True)
    for name in ("sources", "receivers"):
        if contents.is_column(f"{name[:-1]}_x"):
            found[name], index[name] = _locate(contents, name, found[name], given.get(name))
    setup = merge(found, given)
    numbers = {n: contents.numbers(n) for n in ("sources", "receivers") if n not in index}
    index = numbered(setup, numbers, places, index)
    where = frequency, index["sources"], index["receivers"]
    rows = place(data_shape(setup), where, places)
    if "mask" in given:
        for _, s, r in np.argwhere(setup["mask"] & (rows < 0))[:1]:
            raise ValueError(f"truncated? Source {s}, receiver {r} (from 0) of the mask has no row")
    elif not mask and _ends_early(rows >= 0, *where):
        ask = "If those pairs were not measured, give a mask"
        raise ValueError(f"{places[-1]}: the file is truncated, or lacks some antennas. {ask}")
    setup["mask"] &= rows >= 0
    return setup | {"places": places[rows]}, {name: cells[rows] for name, cells in fields.items()}


def place(shape: tuple[int, ...], index: tuple, places: Any) -> np.ndarray:
    """The row at each cell of an array, or -1, given each row's `index` in it."""
    checks.fits_memory(f"an array of shape {shape}", 64 * np.prod(shape, dtype=float))
    rows, order = np.full(shape, -1), np.arange(len(places))
    rows[index] = order
    for lost in np.flatnonzero(rows[index] != order)[:1]:
        raise ValueError(f"{places[rows[index][lost]]} duplicates the entry of {places[lost]}")
    return rows


def numbered(setup: Setup, numbers: dict, places: Any, index: dict) -> dict:
    """`index`, with the sources or receivers of `numbers`, which start at 0 or at 1."""
    shape = setup["slots"].shape if "slots" in setup else data_shape(setup)[1:]
    counts = dict(zip(("sources", "receivers"), shape, strict=True))
    first = 0 if any(values.min() == 0 for values in numbers.values()) else 1
    for name, values in numbers.items():
        for bad in np.flatnonzero(~np.isin(values - first, range(counts[name])))[:1]:
            known = f"among the geometry's, {first} to {counts[name] - 1 + first}"
            raise ValueError(f"{places[bad]}: {name[:-1]} {values[bad]:g} is not {known}")
        index = index | {name: values.astype(int) - first}
    if numbers and first and all(values.max() < counts[name] for name, values in numbers.items()):
        ask = "list only the antennas that were used in the geometry"
        raise ValueError(f"neither antenna 0 nor the last is used, so either may be first: {ask}")
    if "slots" in setup and "receivers" in numbers:
        index["receivers"] = setup["slots"][index["sources"], index["receivers"]]
    return index


def _locate(contents: Contents, name: str, xy: np.ndarray, known: np.ndarray | None) -> tuple:
    """The antennas, in the geometry's order or else by number and angle, and each row's."""
    if known is not None:
        distance, index = KDTree(known).query(xy)
        near = distance <= TOLERANCE * np.abs(known).max()
        contents[f"{name[:-1]}_x"].require(near, f"must be at one of the geometry's {name}")
        return known, index
    rounded = (xy / (np.abs(xy).max() or 1)).round(9)
    _, first, index = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
    keys = [np.angle(xy[first] @ [1, 1j], deg=True).round(6) % 360]
    if contents.is_column(name):
        labels = contents[name].load()[first].astype(str)
        keys += [labels, np.char.str_len(labels)]  # Tx9 before Tx10
    order = np.lexsort(keys)
    return xy[first][order], np.argsort(order)[index.ravel()]


def _ends_early(present: np.ndarray, f: np.ndarray, outer: np.ndarray, inner: np.ndarray) -> bool:
    """Missing pairs count as not measured, unless the file just stops in a regular pattern."""
    if np.count_nonzero(np.diff(outer)) > np.count_nonzero(np.diff(inner)):
        present, outer = present.transpose(0, 2, 1), inner
    counts, last = present.sum(axis=2), outer[-1]
    others, usual = np.delete(counts, last, axis=1), counts.max()
    regular = others.any() and np.isin(others, (0, usual)).all()
    reaches_end = usual == present.shape[2] and present[:, last, -1].all()
    short = counts[:, last].min() < usual and not reaches_end
    return (regular and short) or not counts[f[-1], [0, -1]].all()
