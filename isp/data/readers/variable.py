"""One variable, column or note of a file, as text or as numbers in SI units."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from isp.data.readers import names
from isp.data.readers.containers import decoding
from isp.data.readers.table import Table

CELLS = {"true": "1", "false": "0"} | dict.fromkeys(("", "-", "na", "n/a", "#n/a"), "nan")
UNIT = re.compile(r"(?<=[\d .])(?![ij]$)([^\W\d]|[/\u00b0])+$")  # after a number, as in 3 GHz


class Variable:
    """`key` is the file's name for it, and `name` is ours. A column has its `table`."""

    def __init__(self, key: str, loader: Callable[[], Any], table: Table | None = None):
        self.key, self.loader, self.table, self.renamed = key, loader, table, False
        self.name, self.part, self.unit = names.parse(key.rpartition(".")[2])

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
            line = f"line {self.table.cells.index[n]}: " if self.table else ""
            raise ValueError(f"{line}{self.key} {demand}; it is {_text(self.load().flat[n])!r:.40}")

    def _parse(self, texts: list[str]) -> np.ndarray:
        """Text with decimal commas, complex numbers or words for a missing value."""
        values, commas = np.array([_number(text) for text in texts]), np.char.find(texts, ",") >= 0
        self.require(values != np.array(None), "must be a number")
        grouped = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", t) for t in np.compress(commas, texts))
        if grouped and (not self.table or re.search(r"\d\.\d", str(self.table.rows))):
            self.require(~commas, "must have no separator of thousands")
        return values if values.imag.any() else values.real


def _text(item: Any) -> str:
    item = item.item() if isinstance(item, np.ndarray) and item.size == 1 else item
    return (item.decode() if isinstance(item, bytes) else str(item)).strip()


def _number(text: str) -> complex | None:
    text = text.lower().replace("\u2212", "-").replace(",", ".")
    text = re.sub(r"i(?=\)?$)", "j", re.sub(r" *([-+]) *", r"\1", CELLS.get(text, text)))
    with suppress(ValueError):
        return complex(text) if "j" in text else complex(float(text))
    return None
