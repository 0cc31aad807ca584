"""Media whose permittivity changes with frequency."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from isp import checks

VACUUM_PERMITTIVITY = 8.8541878188e-12  # F/m


@dataclass(frozen=True, eq=False)
class Debye:
    """A medium whose permittivity changes with frequency, as that of water or tissue does.

    eps_r = eps_inf + delta_eps / (1 - i w tau) + i conductivity / (w eps_0), under exp(-iwt).

    Call it with a frequency in Hz. Each argument is a number or, for an object, a map (N, N).

    Args:
        tau: the relaxation time, seconds.
        conductivity: the static one, S/m.
    """

    eps_inf: Any
    delta_eps: Any = 0.0
    tau: Any = 0.0
    conductivity: Any = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if np.ndim(value) == 0:
                checks.number(name, value if not hasattr(value, "item") else value.item(), low=0)
                continue
            values = vars(self)[name] = value if hasattr(value, "real") else np.asarray(value)
            if (values.real < 0).any():
                raise ValueError(f"{name} must be at least 0 in every cell")

    def __call__(self, frequency: float) -> Any:
        omega = 2 * np.pi * checks.positive("frequency", frequency)
        relaxation = self.delta_eps / (1 - 1j * omega * self.tau)
        return self.eps_inf + relaxation + 1j * self.conductivity / (omega * VACUUM_PERMITTIVITY)


def at_frequencies(name: str, medium: Any, frequencies: tuple[float, ...]) -> tuple[complex, ...]:
    """A medium's eps_r at each frequency, from a number, a list, a `Debye` or its arguments."""
    if isinstance(medium, Mapping):
        known = [field.name for field in fields(Debye)]
        if "eps_inf" not in medium or medium.keys() - known:
            raise ValueError(f"{name} as a Debye model takes {', '.join(known)}; got {medium}")
        medium = Debye(**medium)
    if callable(medium):
        medium = [medium(frequency) for frequency in frequencies]
    if np.ndim(medium) == 0:
        medium = [medium] * len(frequencies)
    if len(medium) != len(frequencies):
        raise ValueError(f"{name} has {len(medium)} values for {len(frequencies)} frequencies")
    return tuple(checks.complex_number(name, value) for value in medium)


def conductivity(eps_r: Any, frequency: float) -> Any:
    """The effective conductivity, w eps_0 Im eps_r, in S/m."""
    return 2 * np.pi * frequency * VACUUM_PERMITTIVITY * eps_r.imag
