"""What is known of an object before it is measured: bounds, some of its cells, and a guess."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import Array, as_complex, contrast_of, resampled
from isp.physics.geometry import Geometry

ROUNDED = 0.005  # a known cell of less contrast holds the background's value, as a user types it


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Maps are contrasts (N, N). By default the object is only known to be passive.

    Args:
        background: the eps_r to which the contrasts refer.
        lowest, highest: bounds on the real and on the imaginary part of eps_r.
        known: NaN where the cell is free.
        start: a guess.
        base: the map of which the unknowns are a change, if they are.
    """

    background: complex
    lowest: complex
    highest: complex = complex(math.inf, math.inf)
    known: Tensor | None = None
    start: Tensor | None = None
    base: Tensor | None = None

    @classmethod
    def of(
        cls, geometry: Geometry, known: Array = None, start: Array = None, bounds: Any = None
    ) -> Self:
        """From a user's values of eps_r, as `isp.reconstruct` takes them."""
        background = geometry.eps_background
        passive = [complex(min(1, background.real)), cls.highest]
        lowest, highest = passive if bounds is None else _bounds(bounds)
        fixed = None if known is None else _known(known, geometry)
        guess = None if start is None else _contrast("start", start, geometry).nan_to_num()
        return cls(background, lowest, highest, fixed, guess)

    @property
    def only_passive(self) -> bool:
        """Whether the user gave no bounds and no known cells."""
        return self.known is None and math.isinf(self.highest.real)

    @property
    def only_nonnegative(self) -> bool:
        """Whether all that it asks of the unknowns is that their two parts be at least 0."""
        plain = type(self) is Knowledge and self.base is None and self.only_passive
        return plain and (self.background, self.lowest) == (1, 1) and math.isinf(self.highest.imag)

    def project(self, x: Tensor) -> Tensor:
        """The nearest unknowns (..., N, N) that agree with it."""
        if self.base is not None:
            return replace(self, base=None).project(x + self.base) - self.base
        if self.only_nonnegative:  # the common case, faster
            return torch.view_as_complex(torch.view_as_real(x.resolve_conj()).clamp(min=0))
        low, high = self.lowest - self.background, self.highest - self.background
        excess = x * self.background  # eps_r - eps_background
        real = excess.real.clamp(low.real, high.real)
        x = torch.complex(real, excess.imag.clamp(low.imag, high.imag)) / self.background
        if self.known is None:
            return x
        known = self.known.to(x)
        return torch.where(known.isnan(), x, known)

    def on(self, pixels: int) -> Self:
        """For another grid on the same square."""
        return self if self.known is None else replace(self, known=resampled(self.known, pixels))


def _known(eps_r: Array, geometry: Geometry) -> Tensor:
    chi = _contrast("known", eps_r, geometry)
    chi = torch.where(chi.abs() < ROUNDED, 0, chi)
    region = torch.tensor(True if geometry.region is None else geometry.region)
    if (chi.nan_to_num() * ~region).any():
        raise ValueError("known differs from the background outside the region: widen the region")
    if not (chi.isnan() & region).any():
        raise ValueError("known leaves no cell free: put NaN in those to be found")
    return chi


def _contrast(name: str, eps_r: Array, geometry: Geometry) -> Tensor:
    values = as_complex(name, eps_r).detach().cpu()
    if values.ndim == 0:
        inside = True if geometry.region is None else torch.tensor(geometry.region)
        values = torch.where(torch.ones((geometry.pixels,) * 2).bool() & inside, values, torch.nan)
    if values.shape != (geometry.pixels,) * 2:
        raise ValueError(
            f"{name} must be a map of eps_r with shape {(geometry.pixels,) * 2}, "
            f"got {tuple(values.shape)}"
        )
    given = values[~values.isnan()]
    if not given.isfinite().all() or (given.real <= 0).any() or (given.imag < -1e-4).any():
        raise ValueError(
            f"{name} must hold eps_r, not the contrast: finite, with a positive real part and, "
            "under exp(-iwt), an imaginary part of at least 0"
        )
    return contrast_of(values, geometry.eps_background).to(torch.complex64)


def _bounds(bounds: Any) -> list[complex]:
    """A real upper bound leaves the loss free."""
    ends = [checks.complex_number("each of bounds", end) for end in checks.listed(bounds)]
    if len(ends) == 2 and not ends[1].imag and not any(map(_is_complex, checks.listed(bounds))):
        ends[1] = complex(ends[1].real, math.inf)
    if len(ends) != 2 or not (
        0 < ends[0].real < ends[1].real and 0 <= ends[0].imag <= ends[1].imag
    ):
        raise ValueError(
            f"bounds must be the lowest and the highest eps_r, as (1, 80) or (1, 80+30j); "
            f"got {bounds!r}"
        )
    return ends


def _is_complex(value: Any) -> bool:
    return "j" in str(value)
