"""Text files and spreadsheets: a header, the rows of cells, and the notes around them."""

import csv
import re
from dataclasses import dataclass
from io import StringIO
from itertools import zip_longest
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from isp.data.readers import names
from isp.data.readers.containers import decoding, read_text

NUMBER = re.compile(r'[\s,;|"(]*[-+\u2212.]*(\d|nan|inf$)', re.IGNORECASE)  # how one starts
COMMENT = re.compile(r'[ "]*[#%`](?!N/A|[A-Z/0]+[!?])')  # but no spreadsheet's error value


@dataclass
class Table:
    header: list[str]  # a name for each column; all are "" if the table has none
    cells: Any  # a DataFrame of text, indexed by "line 1" and so on
    notes: list[str]


def read_table(path: Path) -> Table:
    text = _spreadsheet(path) if is_zipfile(path) else read_text(path)
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if line.strip(" \x1a")}
    body = {n: line for n, line in lines.items() if not COMMENT.match(line)}
    numeric = [n for n, line in body.items() if re.search(r"\d\D+\d+\D+\d", line)]
    if not (numeric := numeric or [n for n, line in body.items() if NUMBER.match(line)]):
        raise ValueError("no rows of numbers: the file is empty, truncated or not a table")
    typical = lines[middle := numeric[len(numeric) // 2]]
    width = len(_split(typical))
    start, header = _header({n: line for n, line in lines.items() if n < middle}, typical)

    def is_row(line: str) -> bool:
        if NUMBER.match(line):
            return True
        if _are_units(cells := _split(line)):  # or empty, which counts only in a plain grid
            return not header
        labelled = len(cells) >= width or len(list(filter(NUMBER.match, cells))) >= 3
        return labelled and bool(header)

    below = {n: line for n, line in lines.items() if n > start and line != lines.get(start)}
    rows = {n: line for n, line in below.items() if n in body and is_row(line)}
    *above, last = [len(re.split(r"[.,;\s]", row)[-1]) for row in list(rows.values())[-50:]] or [0]
    cut = len(above) > 5 and last < min(above) - (0 if len(set(above)) == 1 else 2)
    if not rows or (cut and text[-1].isdigit() and max(lines) in rows):
        raise ValueError(f"line {max(lines)} ends early: truncated, or it needs a line break")
    notes = [line for n, line in lines.items() if n not in rows and line != lines.get(start)]
    notes += [name for name in header if re.search("[:=]", name)]
    header = header or [""] * len(typical.split(_separator(typical)))
    return Table(header, _cells(rows, _separator(typical), header), notes)


def _cells(rows: dict[int, str], separator: str | None, header: list[str]) -> Any:
    import pandas as pd

    counts = pd.Series({f"line {n}": len(row.split(separator)) for n, row in rows.items()})
    width, stream = len(header), StringIO("\n".join(rows.values()) + "\n")
    as_text: Any = {"na_filter": False, "skipinitialspace": True, "skip_blank_lines": False}
    columns = range(max(width, counts.max()))
    cells = pd.read_csv(stream, sep=separator or r"\s+", names=columns, dtype=object, **as_text)
    odd = cells.set_axis(counts.index).iloc[:, width:].ne("").any(axis=1)
    if not (separator and any(header)):  # nothing tells which cell is missing
        odd |= counts.between(1, width - 1)
    if odd[line := odd.idxmax()]:
        raise ValueError(f"{line} has {counts[line]} values, not {width}: truncated?")
    return cells.set_axis(counts.index)


def _spreadsheet(path: Path) -> str:
    """The values of every sheet as tab-separated lines, the longest sheet first."""
    from openpyxl import load_workbook

    with decoding(), path.open("rb") as file:
        sheets = load_workbook(file, data_only=True, keep_links=False).worksheets
    return "".join(
        "\t".join("" if cell is None else " ".join(str(cell).split()) for cell in row) + "\n"
        for sheet in sorted(sheets, key=lambda sheet: -sheet.max_row)
        for row in sheet.iter_rows(values_only=True)
    )


def _header(lines: dict[int, str], row: str) -> tuple[int, list[str]]:
    """The line that best names a row's cells, with any units below it; or 0 and no names."""
    width, spaced = len(_split(row)), _separator(row) is None
    split = {n: _split(line.lstrip("#% ")) for n, line in lines.items() if not NUMBER.match(line)}
    known = {
        n: sum(names.parse(cell)[0] in names.NAMES.values() for cell in cells)
        for n, cells in split.items()
        if (len(cells) == width and ":" not in cells if spaced else len(cells) >= width)
        and not (any(map(NUMBER.match, cells[:width])) or _are_units(cells))
    }
    if not (start := max(known, key=lambda n: (known[n], n), default=0)):
        return 0, []
    units = split[start + 1] if _are_units(split.get(start + 1, ["none"])) else []
    pairs = zip_longest(split[start], units, fillvalue="")
    return start, [a if names.parse(a)[2] else f"{a} {b}".strip() for a, b in pairs]


def _are_units(cells: list[str]) -> bool:
    return set(names.words_in(" ".join(cells))) <= names.SUFFIXES


def _separator(line: str) -> str | None:
    """Blanks between numbers show that commas, if there are any, are decimal marks."""
    spaced = len(re.findall(r"\d +[-+]?\d", line)) > 1
    return None if spaced else next((mark for mark in "\t;|," if mark in line), None)


def _split(line: str) -> list[str]:
    if (separator := _separator(line)) is None:
        return re.sub(r"\s+(?=[\[(]\w+[\])])", "", line).split()  # "x (mm)" is one name
    with decoding("a line"):
        cells = next(csv.reader([line.rstrip(" \t,;|")], delimiter=separator), [])
    return [cell.strip(' "') for cell in cells]
