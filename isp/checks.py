"""Checks of users' values. Each returns the value, or raises a ValueError that names it."""

import cmath
import math
import shutil
from collections.abc import Collection, Iterable
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import psutil


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite real number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    if not low <= float(value) <= high:
        limit = f"at least {low:,}" if float(value) < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {limit}, got {value}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if number(name, value) <= 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return float(value)


def complex_number(name: str, value: Any) -> complex:
    """Finite and not zero; it may be given as text, such as "20+5j"."""
    try:
        result = complex(value.replace(" ", "") if isinstance(value, str) else value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a number such as 2 or 20+5j, got {value!r}") from error
    if result == 0 or not cmath.isfinite(result):
        raise ValueError(f"{name} must be finite and not zero, got {value!r}")
    return result


def integer(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ValueError(f"{name} must be a whole number, got {value!r}")
    number(name, value, low, high)
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, got {value!r}")
    return value


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"{name} must be a name or a path, got {value!r}")
    return value


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}")
    return value


def listed(value: Any) -> list[Any]:
    """The items of a list, or the one value given in place of a list."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def interval(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    """(lowest, highest), from such a pair or from one number."""
    ends = [number(name, end, low, high) for end in listed(value)]
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(f"{name} must be a number or [lowest, highest], got {value!r}")
    return ends[0], ends[-1]


def snr(name: str, value: Any) -> float | None:
    """A signal-to-noise ratio in dB, or None for no noise."""
    return None if value is None else number(f"{name} (in dB)", value, -100, 300)


@cache
def host_memory() -> int:
    return psutil.virtual_memory().total


def fits_memory(what: str, size: float) -> None:
    """Refuse work that needs more than the machine's memory; `size` is in bytes."""
    fits(what, size, host_memory(), "memory")


def fits_disk(what: str, size: float, folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    fits(what, size, shutil.disk_usage(existing).free, f"disk space in {folder}")


def fits(what: str, size: float, available: float, resource: str) -> None:
    if size > available:
        raise ValueError(
            f"{what} needs {_amount(size)} of {resource}, "
            f"and only {_amount(available)} is available"
        )


def _amount(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e9 else f"{size / 1e6:,.2f} MB"
