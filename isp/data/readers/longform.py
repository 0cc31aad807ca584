"""Measurements stored as a table, with one row for each source, receiver and frequency."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from isp import checks
from isp.data.readers.arrays import read_fields, record
from isp.data.readers.contents import Contents
from isp.data.readers.recording import Recording, Setup
from isp.data.readers.setup import (
    POSITION_TOLERANCE,
    angles,
    coordinates,
    data_shape,
    flags,
    merge,
    read_setup,
    wavelengths,
)
from isp.data.readers.table import Table


def read_longform(contents: Contents, table: Table, given: Setup) -> Recording:
    if contents.is_column("scene"):
        scenes, scene = contents.numbers("scene"), contents.stated.get("scene")
        if scene is None and np.ptp(scenes):
            raise ValueError(f"there are several scenes: state scene={scenes[0]:g} or another")
        if scene is not None:
            if checks.integer("scene", scene, 0) not in scenes:
                raise ValueError(
                    f"no scene {scene}: they run from {scenes.min():g} to {scenes.max():g}"
                )
            table.keep(scenes == scene)
    masked = contents.is_column("mask")
    if masked:
        table.keep(flags("mask", contents.numbers("mask")))
    fields, found = read_fields(contents), read_setup(contents)

    index = {"frequency": np.zeros(len(table.rows), int)}
    if contents.is_column("frequency") or contents.is_column("wavelength"):
        found["wavelength"], index["frequency"] = np.unique(
            wavelengths(contents), return_inverse=True
        )
    elif len((given | found).get("wavelength", [])) > 1:
        raise ValueError("the geometry has several frequencies, but there is no frequency column")
    if contents.is_column("plane_waves"):
        degrees = angles(contents, "plane_waves")
        found["plane_waves"], index["sources"] = np.unique(degrees, return_inverse=True)
    for name in ("sources", "receivers"):
        if contents.is_column(f"{name[:-1]}_x"):
            found[name], index[name] = _locate(contents, table, name, given.get(name))
    setup = merge(found, given)
    shape = data_shape(setup)
    counts = zip(
        ("sources", "receivers"),
        setup["slots"].shape if "slots" in setup else shape[1:],
        strict=True,
    )
    numbered = _numbered(contents, table, {name: n for name, n in counts if name not in index})
    index |= numbered
    if "slots" in setup and "receivers" in numbered:
        index["receivers"] = setup["slots"][index["sources"], index["receivers"]]

    where = index["frequency"], index["sources"], index["receivers"]
    rows = table.place(shape, where, "source, receiver and frequency")
    if "mask" in given:
        _check_pairs(setup, rows >= 0)
    elif not masked:
        _check_end(table, rows >= 0, *where)
    setup["mask"] &= rows >= 0
    return record(contents, setup, {name: values[rows] for name, values in fields.items()})


def _locate(
    contents: Contents, table: Table, name: str, known: NDArray | None
) -> tuple[NDArray, NDArray]:
    """The antennas, in the geometry's order or else by number and angle, and each row's."""
    positions = coordinates(contents, name)
    if known is not None:
        distance, index = KDTree(known).query(positions)
        if (far := np.flatnonzero(distance > POSITION_TOLERANCE * np.abs(known).max())).size:
            x, y = positions[far[0]]
            raise ValueError(
                f"line {table.lines[far[0]]}: the geometry has no {name[:-1]} at ({x:g}, {y:g}) m"
            )
        return known, index
    rounded = (positions / (np.abs(positions).max() or 1)).round(9)
    _, first, index = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
    keys = [np.angle(positions[first] @ [1, 1j], deg=True).round(6) % 360]
    if contents.is_column(name):
        column = table.header.index(contents.spelled(name))
        labels = [table.rows[row][column] for row in first]
        keys += [np.array(labels), np.array([len(label) for label in labels])]  # Tx9 before Tx10
    order = np.lexsort(keys)
    return positions[first][order], np.argsort(order)[index.ravel()]


def _numbered(contents: Contents, table: Table, counts: dict[str, int]) -> dict[str, NDArray]:
    """Each row's antennas, from columns of numbers that start at 0 or at 1."""
    for name in counts:
        if not contents.is_column(name):
            raise ValueError(
                f"found no column {name[:-1]}, nor {name[:-1]}_x and {name[:-1]}_y: "
                f"state variables=[{name[:-1]}:NAME], among {contents.listing}"
            )
    numbers = {name: contents.numbers(name) for name in counts}
    first = 0 if any(values.min() == 0 for values in numbers.values()) else 1
    for name, values in numbers.items():
        if (bad := np.flatnonzero(~np.isin(values - first, range(counts[name])))).size:
            raise ValueError(
                f"line {table.lines[bad[0]]}: {name[:-1]} {values[bad[0]]:g} is not among the "
                f"geometry's, {first} to {counts[name] - 1 + first}"
            )
    if numbers and first and all(values.max() < counts[name] for name, values in numbers.items()):
        raise ValueError(
            "no row has antenna 0 or the geometry's last, so numbers may start at 0 or at 1: "
            "list only the antennas that were used in the geometry"
        )
    return {name: values.real.astype(int) - first for name, values in numbers.items()}


def _check_pairs(setup: Setup, present: NDArray) -> None:
    """Every pair of the geometry's mask needs a row."""
    if (missing := np.argwhere(setup["mask"] & ~present)).size:
        _, source, receiver = missing[0]
        raise ValueError(
            f"{len(missing)} pairs in the geometry's mask have no row, the first being source "
            f"{source}, receiver {receiver} (from 0): the file may be truncated"
        )


def _check_end(
    table: Table, present: NDArray, frequency: NDArray, outer: NDArray, inner: NDArray
) -> None:
    """Missing pairs count as not measured, unless the file just stops in a regular pattern."""
    if np.count_nonzero(np.diff(outer)) > np.count_nonzero(np.diff(inner)):
        present, outer = present.transpose(0, 2, 1), inner
    counts = present.sum(axis=2)
    others = np.delete(counts, outer[-1], axis=1)
    usual = counts.max()
    regular = others.any() and np.isin(others, (0, usual)).all()
    short = counts[:, outer[-1]].min() < usual and not (
        usual == present.shape[2] and present[:, outer[-1], -1].all()
    )
    if (regular and short) or not counts[frequency[-1], [0, -1]].all():
        raise ValueError(
            f"the rows end early, at line {table.lines[-1]}: the file is truncated or has fewer "
            "antennas than the geometry. If those pairs were not measured, give a mask"
        )
