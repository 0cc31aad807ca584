"""Result arrays as HDF5, MATLAB and NumPy files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from isp.data.hdf5 import writing
from isp.files import FORMAT_VERSION, atomic, check_version


def write_arrays(path: Path, arrays: Mapping[str, Any], **attributes: Any) -> None:
    with writing(path, **attributes) as (file, _):
        for name, values in arrays.items():
            file[name] = values


def write_mat(path: Path, arrays: Mapping[str, Any], **attributes: Any) -> None:
    from scipy.io import savemat  # slow to import

    with atomic(path) as partial, partial.open("wb") as stream:
        savemat(stream, {**arrays, **attributes, "format_version": FORMAT_VERSION})


def write_npz(path: Path, arrays: Mapping[str, Any], **attributes: Any) -> None:
    with atomic(path) as partial, partial.open("wb") as stream:
        np.savez(stream, **arrays, **attributes, format_version=FORMAT_VERSION)


WRITERS = {".h5": write_arrays, ".mat": write_mat, ".npz": write_npz}


def read_arrays(path: Path) -> dict[str, NDArray]:
    """Every array of a `result.h5` or `examples.h5`, by its path in the file."""
    with h5py.File(path, "r") as file:
        check_version(path, file.attrs.get("format_version"))
        names: list[str] = []
        file.visit(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}
