"""Finds a file's variables, columns and notes by our names."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from isp import checks
from isp.data.readers import names
from isp.data.readers.containers import open_container
from isp.data.readers.table import Table, read_table
from isp.data.readers.variable import Variable

ONE_VALUE = r"[\d.]+ ?\w*"
STATEMENT = re.compile(
    r"""([^\W\d][^:=,;|\t"]{0,80}?)                        # a name,
    (?: \s*[:=,;|\t"]+[\s"]* | \s+(?=[-+(]?\d|T[EM]\b) )   # a mark, or a blank before a number,
    (.+?) (?= [\s,;|"]*$ | [,;|\t]\s*[^\W\d][\w ]*[:=] )   # and a value, up to the next name""",
    re.VERBOSE,
)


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
        members = [v for v in self.variables if names.parse(f".{v.key}".split(".")[-2])[0] == name]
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
        if np.iscomplexobj(values) or not (imaginary or phase or first.part):
            return values
        if (second := imaginary or phase) and (shape := second.load().shape) != values.shape:
            raise ValueError(f"{first.key} has shape {values.shape}, but {second.key} has {shape}")
        if imaginary:
            return values + 1j * imaginary.numbers(finite)
        values = 10 ** (values / 20) if first.unit in names.DECIBELS else values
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
