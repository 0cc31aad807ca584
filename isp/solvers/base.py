"""The one signature of a solver, the problem that it is given, and its answer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from isp.physics.arrays import rms
from isp.physics.noise import beyond_noise, noise_level
from isp.physics.physics import Physics

SOLVE_TOLERANCE = 2e-3  # of a solver's forward solves, well below any measurement's noise


@dataclass
class Solution:
    """A solver's answer, with whatever evidence it has for `isp.solvers.trust`.

    Attributes:
        chi: (B, N, N).
        converged: (B,); None for a method that does not iterate.
        history: each scene's relative data misfit, by iteration.
        misfit: (B, F), of the full forward model.
        conjugate_misfit: (B,), the best found for the lowest frequency's data under the other time
            convention; NaN if that was not tried.
        guessed: whether the answer is a network's guess wherever the data do not confirm it.
    """

    chi: Tensor
    converged: Tensor | None = None
    history: list[list[float]] | None = None
    misfit: Tensor | None = None
    conjugate_misfit: Tensor | None = None
    guessed: bool = False


class Solver(Protocol):
    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None, /) -> Solution:
        """Recover chi from complex64 measurements (B, [F,] S, R).

        `snr`, in dB, is None unless the user gave it.
        """


@dataclass(frozen=True)
class Problem:
    """Measurements (..., [F,] S, R) with their physics, and ||noise|| / ||data||, (..., F).

    The noise is NaN where it was not given and cannot be estimated.
    """

    physics: Physics
    data: Tensor
    noise: Tensor

    @classmethod
    def of(cls, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Self:
        physics = Physics(physics, e_sca_mea)
        levels = [noise_level(ops, data, snr) for ops, data in physics.ops.zip(e_sca_mea)]
        return cls(physics, e_sca_mea, torch.stack(levels, dim=-1))

    def scenes(self) -> Iterator[Self]:
        for data, noise in zip(self.data, self.noise, strict=True):
            yield replace(self, data=data, noise=noise)

    def lowest(self, count: int) -> "Problem":
        """The problem at its `count` lowest frequencies."""
        if count == len(self.physics.ops):
            return self
        kept = np.argsort(self.physics.geometry.frequencies)[:count].tolist()
        return Problem(self.physics.at(kept), self.data[..., kept, :, :], self.noise[..., kept])

    def unexplained(self, misfit: Tensor) -> float:
        """The part of one scene's misfits (F,), as their RMS, that is not noise."""
        return float(beyond_noise(rms(misfit), rms(self.noise.nan_to_num())))
