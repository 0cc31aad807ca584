"""Result arrays as HDF5."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from isp.files import FORMAT_VERSION, atomic, check_version


def write_arrays(path: Path, arrays: Mapping[str, Any], **attributes: Any) -> None:
    with atomic(path) as partial, partial.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs.update(attributes, format_version=FORMAT_VERSION)
        for name, values in arrays.items():
            file[name] = values


def read_arrays(path: Path) -> dict[str, NDArray]:
    """Every array of a `result.h5` or `examples.h5`, by its path in the file."""
    with h5py.File(path, "r") as file:
        check_version(path, file.attrs.get("format_version"))
        names: list[str] = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}
