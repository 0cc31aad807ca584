"""A file's variables or columns under our names, in SI units."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp import checks
from isp.data.readers import names
from isp.data.readers.containers import YAML_SUFFIXES, Loaders, decoding, open_container, open_yaml
from isp.data.readers.table import Table, read_table


class Contents:
    """`stated` holds the user's options, which replace what the file says of its conventions."""

    def __init__(self, loaders: Loaders, stated: dict[str, Any], table: Table | None = None):
        self.loaders, self.stated, self.table = loaders, stated, table
        self.labels = {key: names.parse(key.rpartition(".")[2]) for key in loaders}
        self.renamed: set[str] = set()
        for ours, theirs in _pairs(stated.get("variables")):
            label = names.parse(ours)
            checks.choice("a name in variables", label.name, names.ALIASES)
            self.rename(self.spelling(theirs), label)

    def rename(self, key: str, label: names.Label) -> None:
        self.labels[key] = label._replace(unit=label.unit or self.labels[key].unit)
        self.renamed.add(key)

    def spelling(self, name: str) -> str:
        """The key that a user means, whatever its case."""
        plain = name.strip("/").replace("/", ".")
        for key in (name, plain, *self.loaders):
            if key in self.loaders and key.lower() in (name.lower(), plain.lower()):
                return key
        raise ValueError(f"no variable {name}; the file holds {self.listing}")

    @property
    def listing(self) -> str:
        return ", ".join(list(self.loaders)[:30]) or "nothing"

    def key(self, name: str, part: str = "") -> str | None:
        """The file's name for ours: the one stated, or else the least nested."""
        found = [key for key, label in self.labels.items() if label.name == name]
        found = [key for key in found if key in self.renamed] or found
        found = [key for key in found if self.labels[key].part == part]
        found = [key for key in found if key.count(".") == min(k.count(".") for k in found)]
        if len(found) > 1 and len({repr(self.load(key)) for key in found}) > 1:
            raise ValueError(
                f"{' and '.join(found)} could each be {name}: state "
                f"variables=[{name}{part and '_'}{part}:{found[0]}] or the like"
            )
        return found[0] if found else None

    def __contains__(self, name: str) -> bool:
        return any(label.name == name for label in self.labels.values())

    def spelled(self, name: str) -> str:
        return self.key(name) or self.key(name, "re") or name

    def within(self, name: str) -> "Contents":
        """The members of the struct, group or mapping called `name`."""
        members = {
            key: load
            for key, load in self.loaders.items()
            if "." in key and names.parse(key.split(".")[-2]).name == name
        }
        return Contents(members, {"length_unit": self.setting("length_unit")})

    def load(self, key: str) -> Any:
        with decoding(key):
            return self.loaders[key]()

    def text(self, key: str) -> str:
        return _text(self.load(key)).strip()

    def setting(self, name: str) -> Any:
        """A convention that the user or else the file states, or None."""
        if self.stated.get(name) is not None:
            return self.stated[name]
        return self.text(key) if (key := self.key(name)) else None

    def numbers(self, name: str) -> NDArray:
        """A variable as it is stored, or joined from its real and imaginary parts."""
        real, imaginary = self.key(name, "re"), self.key(name, "im")
        if not imaginary and (whole := self.key(name)):
            return _numeric(whole, self.load(whole))
        if not (real := real or self.key(name)) or not imaginary:
            raise ValueError(f"{name} needs a real and an imaginary part, among {self.listing}")
        a, b = (_numeric(key, self.load(key)) for key in (real, imaginary))
        if a.shape != b.shape:
            raise ValueError(f"{real} has shape {a.shape}, but {imaginary} has {b.shape}")
        return a + 1j * b

    def unit(self, name: str) -> str | None:
        """The unit in a variable's own name or attribute."""
        key = self.spelled(name)
        attributes = [k for k in self.loaders if k.removeprefix(key).lower() in (".unit", ".units")]
        return self.labels[key].unit or (self.text(attributes[0]) if attributes else None)

    def quantity(self, name: str, units: dict[str, float], default: Any, ask: str) -> NDArray:
        """Real values in the base of `units`. Without any unit, raise `ask`."""
        key = self.key(name)
        if key is None:
            raise ValueError(f"{name} is missing, among {self.listing}")
        raw, unit = self.load(key), self.unit(name) or default
        with decoding(key):
            raw = np.asarray(raw)
        if raw.dtype.kind in "US":  # "3 GHz"
            pairs = [re.findall(r"(?s)^(.*?)\s*([a-zA-Z]*)$", _text(item))[0] for item in raw.flat]
            values = _numeric(key, [number or word for number, word in pairs]).reshape(raw.shape)
            found = [word or unit for _, word in pairs]
        else:
            values, found = _numeric(key, raw), [unit]
        if np.iscomplexobj(values) or not np.isfinite(values).all():
            raise ValueError(f"{key} must be real and finite")
        if None in found:
            raise ValueError(f"{key} has no unit: {ask}")
        scales = [names.scale(f"the unit of {key}", word, units) for word in found]
        return (values.ravel().astype(float) * scales).reshape(values.shape)

    def lengths(self, name: str) -> NDArray:
        ask = "state length_unit=m|cm|mm"
        return self.quantity(name, names.LENGTHS, self.setting("length_unit"), ask)

    def axes(self, name: str) -> Any:
        """The axes stated by the user, by the variable's own attribute, or by the file."""
        return self.stated.get("axes") or self.within(name).setting("axes") or self.setting("axes")

    def is_column(self, name: str) -> bool:
        return self.table is not None and self.spelled(name) in self.table.header


@contextmanager
def open_contents(path: str | Path, stated: dict[str, Any]) -> Iterator[Contents]:
    """Open a file of any kind. A ValueError in the block gains the file's name."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"no such file: {path}")
    try:
        with ExitStack() as stack:
            if path.suffix.lower() in YAML_SUFFIXES:
                yield Contents(open_yaml(path), stated)
            elif (loaders := open_container(path, stack)) is not None:
                yield Contents(loaders, stated)
            else:
                table = read_table(path)
                yield Contents(_columns(table), stated, table)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _columns(table: Table) -> Loaders:
    """The columns, and the settings in lines such as `# frequency: 3 GHz` above them."""
    loaders: Loaders = {}
    settings = set(names.SETTINGS) - {names.parse(name).name for name in table.header}
    for line in table.title:
        found = re.fullmatch(r'[#%\s"]*(\w[\w ()]*?)\s*[:=]\s*(.+?)[\s,;|"]*', line)
        if found and names.parse(found[1]).name in settings:
            loaders[found[1]] = partial(str, found[2])
    for column, name in enumerate(table.header):
        if name and table.header.count(name) > 1:
            raise ValueError(f"two columns are named {name}")
        if name:
            loaders[name] = partial(table.numbers, column)
    return loaders


def _pairs(variables: Any) -> list[tuple[str, str]]:
    """From {ours: theirs} or [ours:theirs, ...]."""
    if isinstance(variables, Mapping):
        return [(str(ours), str(theirs)) for ours, theirs in variables.items() if theirs]
    pairs = [str(item).partition(":") for item in checks.listed(variables or [])]
    if not all(theirs for _, _, theirs in pairs):
        raise ValueError(f"variables must be of the form [e_sca:NAME,...], got {variables}")
    return [(ours, theirs) for ours, _, theirs in pairs]


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | list):
        return " ".join(map(_text, value.flat if isinstance(value, np.ndarray) else value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _numeric(key: str, value: Any) -> NDArray:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "US":
            cells = [complex(_text(item).replace(" ", "").replace("i", "j")) for item in array.flat]
            array = np.reshape(cells, array.shape)
            array = array if array.imag.any() else array.real
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biufc" or array.size == 0:
        raise ValueError(f"{key} must be a number or a full array of numbers, got {value!r:.60}")
    return array
