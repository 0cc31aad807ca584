"""Finds a file's variables, columns and notes by our names, and gives them in SI units."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from isp import checks
from isp.data.readers import names
from isp.data.readers.containers import decoding, open_container
from isp.data.readers.table import Table, read_table

CELLS = {"true": "1", "false": "0"} | dict.fromkeys(("", "-", "na", "n/a", "#n/a"), "nan")
UNIT = re.compile(r"(?<=[\d .])(?![ij]$)([^\W\d]|[/\u00b0])+$")  # after a number, as in 3 GHz
ONE_VALUE = r"[\d.]+ ?\w*"
STATEMENT = re.compile(
    r"""([^\W\d][^:=,;|\t"]{0,80}?)                        # a name,
    (?: \s*[:=,;|\t"]+[\s"]* | \s+(?=[-+(]?\d|T[EM]\b) )   # a mark, or a blank before a number,
    (.+?) (?= [\s,;|"]*$ | [,;|\t]\s*[^\W\d][\w ]*[:=] )   # and a value, up to the next name""",
    re.VERBOSE,
)


class Variable:
    """`key` is the file's name for it, `name` ours, and `outer` ours for the struct it is in."""

    def __init__(self, key: str, loader: Callable[[], Any], table: Table | None = None):
        self.key, self.loader, self.table, self.renamed = key, loader, table, False
        outer, self.label = f".{key}".split(".")[-2:]
        self.name, self.part, self.unit = names.parse(self.label)
        self.outer = outer and names.parse(outer)[0]

    def load(self) -> np.ndarray:
        with decoding(self.key):
            if isinstance(value := self.loader(), ValueError):
                raise value
            return np.asarray(value)

    def text(self) -> str:
        """Its words; a column's are given once."""
        return " ".join(dict.fromkeys(map(_text, self.load().flat)))

    def numbers(self, finite: bool = True, cells: np.ndarray | None = None) -> np.ndarray:
        """Its values, or those of `cells`. Text is complex only if it has an imaginary part."""
        values = self.load() if cells is None else cells
        if values.size == 0 or values.dtype.kind not in "biufcUSO":
            raise ValueError(f"{self.key} must be a number or a full array of numbers")
        if values.dtype.kind in "USO":
            try:
                values = values.astype(float)
            except (TypeError, ValueError):
                values = self._parse([_text(cell) for cell in values.flat]).reshape(values.shape)
        self.require(np.isfinite(values) | (not finite), "must be a finite number")
        return values

    def measure(self, units: dict[str, float], default: Any = "", ask: str = "") -> np.ndarray:
        """Real values in the base of `units`. `ask` says how to state a unit that is missing."""
        cells, found = self.load(), np.array([self.unit or default or ""])
        if cells.dtype.kind in "USO" and re.search(r"[^-+\d\s.,e]", self.text()):
            texts = [_text(cell) for cell in cells.flat]
            found = np.array([unit[0] if (unit := UNIT.search(t)) else found[0] for t in texts])
            cells = np.reshape([UNIT.sub("", text) for text in texts], cells.shape)
        values = self.numbers(cells=cells)
        self.require(values.imag == 0, "must be real")
        scales = np.array([units.get("/".join(names.words_in(word)), 0) for word in found])
        fault = f"has no unit: {ask}" if "" in found else f"must be in {', '.join(units)}"
        self.require(scales > 0, fault)
        return (values.real.ravel() * scales).reshape(values.shape)

    def flags(self) -> np.ndarray:
        self.require(np.isin(values := self.numbers(), (0, 1)), "must be true or false, 1 or 0")
        return values.astype(bool)

    def one(self, values: np.ndarray) -> Any:
        """The one number among `values`, which a column may repeat."""
        self.require(values == values.flat[0], "must be one number")
        return int(value) if (value := values.flat[0].item()) == int(value.real) else value

    def require(self, holds: np.ndarray, demand: str) -> None:
        if not np.all(holds):
            n = int(np.argmin(holds))
            line = f"{self.table.cells.index[n]}: " if self.table else ""
            raise ValueError(f"{line}{self.key} {demand}; it is {_text(self.load().flat[n])!r:.40}")

    def _parse(self, texts: list[str]) -> np.ndarray:
        """Text with decimal commas, complex numbers or words for a missing value."""
        values, commas = np.array([_number(text) for text in texts]), np.char.find(texts, ",") >= 0
        self.require(values != np.array(None), "must be a number")
        grouped = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", t) for t in np.compress(commas, texts))
        if grouped and (not self.table or re.search(r"\d\.\d", self.table.cells.to_csv())):
            self.require(~commas, "must have no separator of thousands")
        return values if values.imag.any() else values.real


class Contents:
    """`stated` holds the user's options, which replace what the file says of its conventions."""

    def __init__(self, variables: list[Variable], stated: dict, table: Table | None = None):
        self.variables, self.stated, self.table = variables, stated, table
        self.listing = ", ".join(variable.key for variable in variables[:30]) or "nothing"
        if isinstance(renames := stated.get("variables") or [], Mapping):
            renames = [f"{ours}:{theirs}" for ours, theirs in renames.items() if theirs]
        for ours, _, theirs in (str(item).partition(":") for item in checks.listed(renames)):
            name, part, unit = names.parse(ours)
            if name not in names.NAMES.values() or not theirs:
                raise ValueError(f"variables must be of the form [e_sca:NAME,...], got {renames}")
            found = self.spelled(theirs)
            found.name, found.part, found.unit, found.renamed = name, part, unit or found.unit, True

    def spelled(self, key: str) -> Variable:
        """The variable that a user means, whatever its case."""
        spellings = (key.lower(), key.lower().strip("/").replace("/", "."))
        if not (found := [v for v in self.variables if v.key.lower() in spellings]):
            raise ValueError(f"no variable {key}; the file holds {self.listing}")
        return max(found, key=lambda variable: variable.key == key)

    def get(self, name: str, part: str = "") -> Variable | None:
        """The variable that the user named, or else the least nested. Rivals must agree."""
        found = [variable for variable in self.variables if variable.name == name]
        found = [v for v in [v for v in found if v.renamed] or found if v.part == part]
        if name not in names.SETTINGS:
            found = [v for v in found if v.key.count(".") == min(w.key.count(".") for w in found)]
        if not all(_agree(found[0], other) for other in found[1:]):
            keys, ours = " and ".join(v.key for v in found), f"{name}_{part}".strip("_")
            raise ValueError(f"{keys} differ: remove one, or choose with variables=[{ours}:NAME]")
        return found[0] if found else None

    def __getitem__(self, name: str) -> Variable:
        if not (variable := self.get(name) or self.get(name, "re") or self.get(name, "mag")):
            raise ValueError(f"found no {name}: state variables=[{name}:NAME] among {self.listing}")
        return variable

    def __contains__(self, name: str) -> bool:
        return any(v.name == name and v.part != "phase" for v in self.variables)

    def is_column(self, name: str) -> bool:
        return any(variable.name == name and variable.table for variable in self.variables)

    def within(self, name: str) -> "Contents":
        """The members of the struct, group or mapping called `name`."""
        members = [variable for variable in self.variables if variable.outer == name]
        return Contents(members, {"length_unit": members and self.setting("length_unit")})

    def setting(self, name: str) -> Any:
        """A convention that the user or else the file states, or None."""
        return self.stated.get(name) or ((variable := self.get(name)) and variable.text())

    def axes(self, name: str) -> Any:
        """The axes stated by the user, by the variable's own attribute, or by the file."""
        return self.stated.get("axes") or self.within(name).setting("axes") or self.setting("axes")

    def lengths(self, name: str) -> np.ndarray:
        unit = self.setting("length_unit")
        return self[name].measure(names.LENGTHS, unit, "state length_unit=m|cm|mm")

    def numbers(self, name: str, finite: bool = True) -> np.ndarray:
        """A variable as stored, or joined from its parts. A magnitude alone is real and linear."""
        imaginary, phase = self.get(name, "im"), self.get(name, "phase")
        first = (imaginary and self.get(name, "re")) or self[name]
        values = first.numbers(finite)
        if first.part == "re" and not imaginary:
            raise ValueError(f"{first.key} needs an imaginary part, among {self.listing}")
        decibels = first.unit in names.DECIBELS
        if np.iscomplexobj(values) or not (imaginary or phase or first.part or decibels):
            return values
        if (second := imaginary or phase) and (shape := second.load().shape) != values.shape:
            raise ValueError(f"{first.key} has shape {values.shape}, but {second.key} has {shape}")
        if imaginary:
            return values + 1j * imaginary.numbers(finite)
        values = 10 ** (values / 20) if decibels else values
        first.require(~(values < 0), "is a magnitude: if it is in dB, end its name in _db")
        if not phase:
            return values
        phase.require(np.array(phase.unit in names.ANGLES), "needs _deg or _rad after its name")
        return values * np.exp(1j * np.deg2rad(phase.numbers(finite) * names.ANGLES[phase.unit]))


@contextmanager
def naming(path: str | Path) -> Iterator[Path]:
    """A ValueError in the block gains the file's name."""
    if not (path := Path(path).expanduser()).exists():
        raise FileNotFoundError(f"no such file: {path}")
    try:
        with np.errstate(invalid="ignore"):  # values that are not finite are named later
            yield path
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


@contextmanager
def open_contents(path: str | Path, stated: dict[str, Any]) -> Iterator[Contents]:
    with naming(path) as path, ExitStack() as stack:
        if (loaders := open_container(path, stack)) is None:
            yield _of_table(read_table(path), stated)
            return
        variables = {key: Variable(key, loader) for key, loader in loaders.items()}
        for key, attribute in variables.items():
            if attribute.name == "unit" and (owner := variables.get(key.rpartition(".")[0])):
                owner.unit = owner.unit or "/".join(names.words_in(attribute.text()))
        yield Contents(list(variables.values()), stated)


def statements(notes: list[str]) -> list[Variable]:
    """What lines such as `# size: 20 cm` or `background,78` state. Only settings keep a name."""
    pairs = [pair for note in notes for pair in STATEMENT.findall(note) or [(note, note)]]
    variables = [Variable(key.strip("#%!. "), partial(str, value)) for key, value in pairs]
    for variable in variables:
        variable.name = variable.name if variable.name in names.SETTINGS else ""
    return variables


def _of_table(table: Table, stated: dict[str, Any]) -> Contents:
    keys = [name or f"column {n}" for n, name in enumerate(table.header, 1)]
    columns = [Variable(k, partial(lambda n: table.cells[n], n), table) for n, k in enumerate(keys)]
    notes = statements(table.notes)
    if any(column.name == "frequency" for column in columns):  # "2 to 4 GHz" only describes it
        notes = [v for v in notes if v.name != "frequency" or re.fullmatch(ONE_VALUE, v.text())]
    return Contents(columns + notes, stated, table)


def _agree(first: Variable, second: Variable) -> bool:
    units = names.LENGTHS | names.FREQUENCIES | {"": 1.0}
    with suppress(ValueError):
        return np.allclose(first.measure(units), second.measure(units), atol=0)
    return first.text().lower() == second.text().lower()


def _text(item: Any) -> str:
    item = item.item() if isinstance(item, np.ndarray) and item.size == 1 else item
    return (item.decode() if isinstance(item, bytes) else str(item)).strip()


def _number(text: str) -> complex | None:
    text = text.lower().replace("\u2212", "-").replace(",", ".")
    text = re.sub(r"i(?=\)?$)", "j", re.sub(r" *([-+]) *", r"\1", CELLS.get(text, text)))
    with suppress(ValueError):
        return complex(text) if "j" in text else complex(float(text))
    return None
