"""Opens .mat, .npz, HDF5, YAML and text files, which runs no code and reads no other file.

Members of structs, groups and mappings are named `outer.inner`, and so are HDF5 attributes.
Each variable has a loader, so that one which cannot be read matters only if it is needed.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml

from isp import checks

type Loaders = dict[str, Callable[[], Any]]
YAML_SUFFIXES = (".yaml", ".yml", ".json")
MOST_ALIASES = 20  # nested ones expand exponentially
MATLAB_OBJECT = "it is a MATLAB object; save text as 'char' and numbers as plain arrays"


@contextmanager
def decoding(what: str = "the file, which may be truncated or damaged") -> Iterator[None]:
    """The libraries raise errors of many types on damaged files: make each a ValueError."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot read {what}: {' '.join(str(error).split())}") from error


def read_text(path: Path) -> str:
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text.replace("\u00a0", " ")
    raise ValueError('the file is not UTF-8 text: save it as UTF-8 (in Excel, as "CSV UTF-8")')


def open_container(path: Path, stack: ExitStack) -> Loaders | None:
    """A loader for each variable, valid until `stack` closes; None if the file may be a table."""
    if path.suffix.lower() in YAML_SUFFIXES:
        return _yaml(read_text(path))
    file = stack.enter_context(path.open("rb"))
    magic = file.peek(6)[:6]
    with decoding():
        if h5py.is_hdf5(path):
            return _hdf5(stack.enter_context(h5py.File(file)), matlab=magic == b"MATLAB")
        if magic.startswith(b"PK"):
            archive = stack.enter_context(np.load(file, allow_pickle=False))
            members: Loaders = {name: partial(archive.get, name) for name in archive.files}
            return None if "xl/workbook.xml" in members else members
        if magic == b"\x93NUMPY":
            return {"array": partial(np.load, path, allow_pickle=False)}
        if magic == b"MATLAB":
            return _matlab(file)
    if path.suffix.lower() == ".mat":
        raise ValueError("not a binary .mat file: in MATLAB or Octave, save it with `save -v7`")
    return None


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text, so that 045 is not read in base 8, and refuses repeated keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"{repeated[0]} is given twice")
        mapping = super().construct_mapping(node, deep)
        return {key: value for key, value in mapping.items() if value not in ("", "~", "null")}


def _yaml(text: str) -> Loaders:
    checks.integer("the number of aliases", len(re.findall(r"[\s\[,]\*\w", text)), 0, MOST_ALIASES)
    with decoding("the YAML"):
        content = yaml.load(text, _TextLoader)
    if not isinstance(content, dict):
        raise ValueError("a geometry file must hold lines of the form `name: value`")
    return dict(_flatten("", content))


def _matlab(file: Any) -> Loaders:
    from scipy.io.matlab import loadmat, varmats_from_mat

    loaders: Loaders = {}
    for name, alone in varmats_from_mat(file):
        try:
            loaders.update(_flatten("", loadmat(alone)))
        except (TypeError, ValueError, MemoryError) as error:  # truncation is an OSError
            loaders[name] = partial(ValueError, str(error))
    return loaders


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
    if type(value).__name__ == "MatlabOpaque":  # SciPy keeps its name in its first field
        yield value[0][0].decode() if name == "None" else name, partial(ValueError, MATLAB_OBJECT)
    elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        yield from _flatten(name, {field: value[field].item() for field in value.dtype.names})
    elif isinstance(value, dict):
        for key, item in value.items():
            if not key.startswith("_"):  # MATLAB's __header__, Hydra's _target_
                yield from _flatten(f"{name}.{key}".lstrip("."), item)
    else:
        yield name, lambda: value


def _hdf5(file: h5py.File, matlab: bool) -> Loaders:
    nodes = {"": file}
    loaders: Loaders = {}
    file.visititems(nodes.__setitem__)  # follows no external link
    for path, node in nodes.items():
        if isinstance(node, h5py.Dataset):
            loaders[path.replace("/", ".")] = partial(_dataset, node, matlab)
        for key in node.attrs:
            loaders[f"{path}/{key}".replace("/", ".").lstrip(".")] = partial(node.attrs.get, key)
    return {key: loaders[key] for key in loaders if not re.search("^#|MATLAB_|H5PATH", key)}


def _dataset(dataset: h5py.Dataset, matlab: bool) -> Any:
    if dataset.is_virtual or dataset.external:
        raise ValueError("its values are in another file")
    if "MATLAB_object_decode" in dataset.attrs:
        raise ValueError(MATLAB_OBJECT)
    checks.fits_memory("it", max(64, dataset.dtype.itemsize) * np.prod(dataset.shape, dtype=float))
    values, kind = np.asarray(dataset[()]), dataset.attrs.get("MATLAB_class")
    if values.dtype.names and {"real", "imag"} == set(values.dtype.names):
        values = values["real"] + 1j * values["imag"]
    if kind in (b"cell", "cell"):
        return [_dataset(dataset.file[reference], matlab) for reference in values.flat]
    if kind in (b"char", "char"):
        return ["".join(map(chr, row)) for row in np.atleast_2d(values.T)]
    return values.T if matlab or kind is not None else values
