"""Green's operators over all frequencies: from currents to fields."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from isp.physics.operators import Operators

DATA, VOLUME = 2, 3  # axes of one frequency's measurements (S, R), and of its fields (S, N, N)


@dataclass(frozen=True, eq=False)
class Green:
    """One `Operators` for each frequency, over which it iterates.

    Tensors have an axis F before S if `multifrequency`, as the geometry's data have.
    """

    each: tuple[Operators, ...]
    multifrequency: bool

    def __iter__(self) -> Iterator[Operators]:
        return iter(self.each)

    def __len__(self) -> int:
        return len(self.each)

    @cached_property
    @torch.inference_mode(False)  # what is kept must stay usable under autograd
    def e_inc(self) -> Tensor:
        """([F,] S, N, N)."""
        return self.join([ops.e_inc for ops in self], VOLUME)

    @cached_property
    @torch.inference_mode(False)
    def mask(self) -> Tensor:
        """([F,] S, R), true for the measured pairs."""
        return self.join([ops.mask for ops in self], DATA)

    def g_doi(self, j: Tensor) -> Tensor:
        """G_DOI J: (..., [F,] S, N, N) to that shape."""
        return self.join([ops.g_doi(part) for ops, part in self.zip(j, VOLUME)], VOLUME)

    def g_mea(self, j: Tensor) -> Tensor:
        """G_mea J: (..., [F,] S, N, N) to (..., [F,] S, R), zero where nothing is measured."""
        return self.join([ops.g_mea(part) for ops, part in self.zip(j, VOLUME)], DATA)

    def e_tot(self, j: Tensor) -> Tensor:
        """E_tot = E_inc + G_DOI J."""
        return self.g_doi(j).add_(self.e_inc)

    def scaled(self, data: Tensor, factors: Tensor) -> Tensor:
        """Measurements times a factor (..., F) for each frequency."""
        return data * (factors[..., None, None] if self.multifrequency else factors[..., None])

    def split(self, values: Tensor, axes: int = DATA) -> Sequence[Tensor]:
        """Each frequency's part of `values`, in which `axes` axes follow F."""
        return values.unbind(-axes - 1) if self.multifrequency else (values,)

    def join(self, parts: Sequence[Tensor], axes: int = DATA) -> Tensor:
        """Undo `split`."""
        return torch.stack(list(parts), -axes - 1) if self.multifrequency else parts[0]

    def zip(self, values: Tensor, axes: int = DATA) -> Iterator[tuple[Operators, Tensor]]:
        """Each frequency's operators, with its part of `values`."""
        return zip(self, self.split(values, axes), strict=True)
