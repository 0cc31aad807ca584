"""The rows of the benchmark's tables."""

from collections.abc import Iterable
from dataclasses import dataclass

HEADER = ("what", "ours", "the other", "ratio", "accuracy, notes", "target", "met")


@dataclass
class Row:
    """One measurement.

    Args:
        unit: of `ours` and `other`: "s", "B" or none.
        speedup: the target, as the least other / ours.
        most: the target, as the largest ours / other or, with no other, the largest ours.
        capped: the other was stopped, so its time is a lower bound.
    """

    what: str
    ours: float
    other: float | None = None
    notes: str = ""
    unit: str = "s"
    speedup: float | None = None
    most: float | None = None
    capped: bool = False

    @property
    def ratio(self) -> float | None:
        if self.other is None:
            return None
        return self.other / self.ours if self.most is None else self.ours / self.other

    @property
    def met(self) -> str:
        value = self.ours if self.ratio is None else self.ratio
        if self.speedup is not None:
            return "yes" if value >= self.speedup else "unknown" if self.capped else "NO"
        if self.most is not None:
            return "yes" if 0 <= value <= self.most else "NO"
        return ""

    def cells(self) -> tuple[str, ...]:
        bound = "more than " * self.capped
        other = ratio = target = ""
        if self.other is not None:
            other = bound + quantity(self.other, self.unit)
            ratio = bound + quantity(self.ratio or 0, "x")
        if self.speedup is not None:
            target = f"at least {quantity(self.speedup, 'x')}"
        elif self.most is not None:
            target = f"at most {quantity(self.most, self.unit if self.other is None else 'x')}"
        return self.what, quantity(self.ours, self.unit), other, ratio, self.notes, target, self.met


def quantity(value: float, unit: str) -> str:
    if unit == "B":
        value, unit = value / 1e9, "GB"
    elif unit == "s" and value < 1:
        value, unit = value * 1e3, "ms"
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return number + (unit if unit in ("", "x") else f" {unit}")


def table(rows: Iterable[Row]) -> str:
    lines = [HEADER, ("---",) * len(HEADER), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
