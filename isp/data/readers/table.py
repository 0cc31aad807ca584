"""Tables of numbers in text files, as programs and spreadsheets write them."""

import csv
import re
from dataclasses import dataclass
from itertools import compress, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from isp import checks
from isp.data.readers.names import parse

MAX_LINE = 100_000  # csv refuses longer cells
NUMBER = re.compile(r"[-+\u2212(]*(\d|[.,]\d|nan$|inf$)[-+\d.,eij) ]*", re.IGNORECASE)
COMMENT = re.compile(r'[ "]*[#%](?!N/A|[A-Z/0]+[!?])')  # but no spreadsheet's error value
UNIT = re.compile(r"[\[(]?(-?|[cmun]?m|[kmgt]?hz|deg|rad|v/m|a\.u\.)[\])]?", re.IGNORECASE)
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass
class Table:
    title: list[str]  # the lines above the first row of numbers
    header: list[str]  # empty if the columns have no names
    rows: list[list[str]]
    lines: list[int]  # each row's line in the file, from 1

    def keep(self, wanted: NDArray) -> None:
        if not wanted.any():
            raise ValueError("no row is left to read")
        self.rows, self.lines = (
            list(compress(self.rows, wanted)),
            list(compress(self.lines, wanted)),
        )

    def numbers(self, column: int) -> NDArray:
        """One column, finite; complex if it has cells such as 1+2j."""
        cells = [row[column] for row in self.rows]
        values = np.array([_number(cell) for cell in cells])
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            line, cell = self.lines[bad[0]], cells[bad[0]]
            raise ValueError(
                f"line {line}: column {column + 1} must be a finite number, got {cell!r:.40}"
            )
        for mark, other in (",.", ".,"):
            marked = [n for n, cell in enumerate(cells) if mark in cell]
            if marked and all(GROUPED.fullmatch(cells[n]) for n in marked) and self._uses(other):
                raise ValueError(
                    f"line {self.lines[marked[0]]}: in {cells[marked[0]]}, {mark!r} may mark "
                    "thousands or decimals; write numbers without separators of thousands"
                )
        return values

    def _uses(self, mark: str) -> bool:
        return any(mark in cell and NUMBER.fullmatch(cell) for row in self.rows for cell in row)

    def place(self, shape: tuple[int, ...], index: tuple[NDArray, ...], what: str) -> NDArray:
        """The row at each cell of an array, or -1, given each row's `index` in it."""
        checks.fits_memory(f"an array of shape {shape}", 64 * np.prod(shape, dtype=float))
        rows, order = np.full(shape, -1), np.arange(len(self.rows))
        rows[index] = order
        if (lost := np.flatnonzero(rows[index] != order)).size:
            first, second = sorted((self.lines[lost[0]], self.lines[rows[index][lost[0]]]))
            raise ValueError(f"line {second} duplicates the {what} of line {first}")
        return rows


def read_table(path: Path) -> Table:
    checks.fits_memory("reading this table", 30 * path.stat().st_size)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("not a MATLAB, .npz or HDF5 file, nor UTF-8 text (save tables as UTF-8)")
    filled = {n: line for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"\x1a')}
    body = {n: line for n, line in filled.items() if not COMMENT.match(line)}
    separator = _separator(list(body.values()))
    cells = {n: _split(line, separator) for n, line in body.items()}
    lines = [n for n, row in cells.items() if _numeric(row) >= max(3, len(row) / 2)]
    if not lines:
        raise ValueError("no rows of numbers: the file is empty, truncated or not a table")
    width, start = int(np.bincount([len(cells[n]) for n in lines]).argmax()), lines[0]
    while separator and len(row := cells.get(start - 1, [])) == width and _numeric(row):
        start -= 1  # a first row with bad cells
    title = [line for n, line in filled.items() if n < start]
    above, header = (_split(line.lstrip("#% "), separator) for line in ["", "", *title][-2:])
    if header and all(map(UNIT.fullmatch, header)):  # a row of units under the names
        pairs = zip_longest(above, header, fillvalue="")
        header = [
            f"{name} {unit}" if parse(f"a {unit}").unit and not parse(name).unit else name
            for name, unit in pairs
        ]
    if len(header) < width or _numeric(header) or (separator is None and len(header) > width):
        header = []
    lines = [n for n, row in cells.items() if n >= start and row != header]
    for n in lines:
        if len(cells[n]) > max(width, len(header)) or (
            len(cells[n]) < width and (n == lines[-1] or not header)
        ):
            cause = ": the file is truncated, or ends with a note" if n == lines[-1] else ""
            raise ValueError(f"line {n} has {len(cells[n])} values, not {width}{cause}")
    rows = [cells[n] + [""] * (len(header) - len(cells[n])) for n in lines]
    if not text[-1].isspace() and _is_cut([row[width - 1] for row in rows]):
        raise ValueError(
            f"line {lines[-1]} ends within a number: the file is truncated "
            "(if it is whole, end it with a line break)"
        )
    return Table(title, header, rows, lines)


def _separator(lines: list[str]) -> str | None:
    """The character between cells, or None for any run of blanks."""
    sample = lines[len(lines) * 2 // 3] if lines else ""
    if "\t" in sample and any(re.search(r'\t *"?[a-zA-Z]', line) for line in lines[:50]):
        return "\t"
    for separator in ";|":
        if separator in sample:
            return separator
    # Blanks between two numbers show that commas are decimal marks.
    return "," if "," in sample and len(re.findall(r"\d\s+[-+]?\d", sample)) < 2 else None


def _split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return re.sub(
            r"\s+(?=[\[(][a-zA-Z]+[\])])", "", line.rstrip(", ")
        ).split()  # "x (mm)" is one name
    row = next(csv.reader([line[:MAX_LINE]], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _numeric(row: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in row)


def _is_cut(column: list[str]) -> bool:
    """Whether the last number has clearly fewer decimals than all those above it."""
    *above, last = (
        re.split("[.,]", cell)[-1] if re.search("[.,]", cell) else "" for cell in column
    )
    lengths = set(map(len, above))
    return len(above) > 5 and len(last) < min(lengths) - (0 if len(lengths) == 1 else 2)


def _number(cell: str) -> complex:
    cell = cell.replace(",", ".").replace("\u2212", "-")
    try:
        if cell.endswith(("i", "j", "j)")):
            return complex(cell.replace(" ", "").replace("i", "j"))
        return float(cell)
    except ValueError:
        return np.nan
