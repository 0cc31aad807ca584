"""The variables of .mat, .npz, HDF5 and YAML files. Opening one runs no code and no other file.

Members of structs, groups and mappings are named `outer.inner`, and so are HDF5 attributes.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml

from isp import checks

Loaders = dict[str, Callable[[], Any]]
YAML_SUFFIXES = (".yaml", ".yml", ".json")


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """The libraries raise errors of many types on damaged files: make each a ValueError."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot read {what}: {' '.join(str(error).split())}") from error


def open_container(path: Path, stack: ExitStack) -> Loaders | None:
    """A loader for each variable, valid until `stack` closes; None if the file is none of ours."""
    file = stack.enter_context(path.open("rb"))
    magic = file.read(6)
    file.seek(0)
    with decoding("the file, which may be truncated or damaged"):
        if h5py.is_hdf5(path):
            return _hdf5(stack.enter_context(h5py.File(file)), matlab=magic == b"MATLAB")
        if magic.startswith(b"PK"):
            archive = stack.enter_context(np.load(file, allow_pickle=False))
            return {
                member.filename.removesuffix(".npy"): partial(_member, archive, member)
                for member in archive.zip.infolist()
            }
        if magic == b"\x93NUMPY":
            return {"array": partial(np.load, file, allow_pickle=False)}
        if magic == b"MATLAB" or path.suffix.lower() == ".mat":
            return _matlab(path)
    return None


class _StrictLoader(yaml.SafeLoader):
    """Refuses repeated keys, and reads neither 045 in base 8 nor 10:10:50 in base 60."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"{repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


_StrictLoader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: int(node.value) if node.value.lstrip("+-").isdigit() else node.value,
)


def open_yaml(path: Path) -> Loaders:
    with decoding("the YAML"):
        content = yaml.load(path.read_bytes(), _StrictLoader)
        checks.fits_memory("expanding its aliases", 1000 * _count(content, {}))
    if not isinstance(content, dict):
        raise ValueError("a geometry file must hold lines of the form `name: value`")
    return dict(_flatten("", content))


def _count(value: Any, seen: dict[int, int]) -> int:
    if isinstance(value, dict | list) and id(value) not in seen:
        items = value.values() if isinstance(value, dict) else value
        seen[id(value)] = 1 + sum(_count(item, seen) for item in items)
    return seen.get(id(value), 1)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = {field: value[field].item() for field in value.dtype.names}
    if isinstance(value, dict):
        for key, item in value.items():
            if not str(key).startswith("_"):  # MATLAB's __header__, Hydra's _target_
                yield from _flatten(f"{name}.{key}".lstrip("."), item)
    elif value is not None:
        yield name, lambda: value


def _member(archive: Any, member: Any) -> np.ndarray:
    checks.fits_memory("it", 4 * member.file_size)
    return archive[member.filename]


def _matlab(path: Path) -> Loaders:
    from scipy.io import loadmat, whosmat

    for name, shape, _ in whosmat(path, appendmat=False):
        checks.fits_memory(name, 64 * np.prod(shape, dtype=float))
    return dict(_flatten("", loadmat(path, appendmat=False)))


def _hdf5(file: h5py.File, matlab: bool) -> Loaders:
    loaders: Loaders = {}

    def add(name: str, node: Any) -> None:
        name = name.replace("/", ".")
        if name.startswith("#"):  # MATLAB's store of cells' contents
            return
        if isinstance(node, h5py.Dataset):
            loaders[name] = partial(_dataset, node, matlab)
        for key in node.attrs:
            if not key.startswith(("MATLAB_", "H5PATH")):
                loaders[f"{name}.{key}".lstrip(".")] = partial(node.attrs.get, key)

    add("", file)
    file.visititems(add)  # follows no external link
    return loaders


def _dataset(dataset: h5py.Dataset, matlab: bool) -> Any:
    if dataset.is_virtual or dataset.external:
        raise ValueError("its values are in another file")
    checks.fits_memory("it", max(64, dataset.dtype.itemsize) * np.prod(dataset.shape, dtype=float))
    values = np.asarray(dataset[()])
    if values.dtype.names and {"real", "imag"} == set(values.dtype.names):
        values = values["real"] + 1j * values["imag"]
    kind = dataset.attrs.get("MATLAB_class")
    if kind in (b"cell", "cell"):
        return [_dataset(dataset.file[reference], matlab) for reference in values.flat]
    if kind in (b"char", "char"):
        return ["".join(map(chr, row)) for row in np.atleast_2d(values.T)]
    return values.T if matlab or kind is not None else values
