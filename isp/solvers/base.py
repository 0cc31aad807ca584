"""The one signature of a solver, the problem that it is given, and its answer."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from isp.physics.arrays import rms
from isp.physics.detector import Detector, Magnitude
from isp.physics.material import Material
from isp.physics.noise import beyond_noise, noise_level
from isp.physics.physics import Physics

SOLVE_TOLERANCE = 2e-3  # of a solver's forward solves, well below any measurement's noise
CHANGE_TOLERANCE = 3e-5
MODEL_ERROR = 0.03  # of the data: what a right map leaves beyond the noise, from grid and prior
FEW_FREQUENCIES = 9  # that stand for a dense sweep, in which neighbours differ mostly by noise


class Findings(NamedTuple):
    """What other starts said of the image that a search kept."""

    confirmations: int  # how many ended in the same image
    rival: Tensor | None  # another image, on any grid, that explains the data as well


@dataclass
class Solution:
    """A solver's answer, with whatever evidence it has for `isp.solvers.trust`.

    Attributes:
        chi: (B, N, N).
        converged: (B,); None for a method that does not iterate.
        history: each scene's relative data misfit, by iteration.
        misfit: (B, F), of the full forward model.
        findings: for each scene, what a search from several starts found, if there was one.
        left_out: for each scene, the measurements ([F,] S, R) that were not fitted, as outliers.
        materials: for each scene, the law of dispersion that was fitted with `chi`, if any.
    """

    chi: Tensor
    converged: Tensor | None = None
    history: list[list[float]] | None = None
    misfit: Tensor | None = None
    findings: list[Findings | None] | None = None
    left_out: list[Tensor | None] | None = None
    materials: list[Material | None] | None = None


class Solver(Protocol):
    """What `isp.reconstruct` takes as its `method`: any callable with this signature."""

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None, /) -> Solution:
        """Recover chi from complex64 measurements (B, [F,] S, R).

        `snr`, in dB, is None unless the user gave it.
        """


def require_phase(method: str, physics: Physics) -> None:
    if isinstance(Physics(physics).detector, Magnitude):
        raise ValueError(f"{method} needs the phase: for magnitudes, use auto or gauss_newton")


@dataclass(frozen=True)
class Problem:
    """Measurements (..., [F,] S, R) with their physics, and ||noise|| / ||data||, (..., F).

    The noise is NaN where it was not given and cannot be estimated.
    """

    physics: Physics
    data: Tensor
    noise: Tensor
    snr: float | None = None  # dB, if the user gave it

    @classmethod
    def of(cls, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Self:
        physics = Physics(physics, e_sca_mea)
        levels = [noise_level(ops, data, snr) for ops, data in physics.ops.zip(e_sca_mea)]
        return cls(physics, e_sca_mea, torch.stack(levels, dim=-1), snr)

    def scenes(self) -> Iterator[Self]:
        for data, noise in zip(self.data, self.noise, strict=True):
            yield replace(self, data=data, noise=noise)

    def at(self, frequencies: Iterable[int]) -> "Problem":
        """The problem at some of its frequencies, by index."""
        if len(kept := sorted(frequencies)) == len(self.physics.ops):
            return self
        data, noise = self.data[..., kept, :, :], self.noise[..., kept]
        return Problem(self.physics.at(kept), data, noise, self.snr)

    def lowest(self, count: int) -> "Problem":
        """The problem at its `count` lowest frequencies."""
        return self.at(np.argsort(self.physics.geometry.frequencies)[:count].tolist())

    def highest(self) -> "Problem":
        """The problem at its highest frequency alone."""
        return self.at([int(np.argmax(self.physics.geometry.frequencies))])

    @property
    def sample(self) -> list[int]:
        """Its frequencies by index; of a dense sweep, a few, with the ends and the middle.

        The few must hold every pair that is measured at all.
        """
        geometry = self.physics.geometry
        order = np.argsort(geometry.frequencies).tolist()
        if len(order) < 2 * FEW_FREQUENCIES:
            return sorted(order)
        places = np.linspace(0, len(order) - 1, FEW_FREQUENCIES)
        middle = order.index(geometry.middle)
        places[1 + abs(places[1:-1] - middle).argmin()] = middle
        few = sorted({order[round(n)] for n in places})
        every_pair = np.array_equal(geometry.mask[few].any(0), geometry.mask.any(0))
        return few if every_pair else sorted(order)

    def on(self, pixels: int, size: float | None = None) -> Self:
        """The problem on another grid, and perhaps on a domain of another side."""
        whole = self.physics.geometry
        if pixels == whole.pixels and size is None:
            return self
        physics = self.physics.changed(self.data, pixels=pixels, size=size or whole.size)
        return replace(self, physics=physics)

    def made_of(self, material: Material | None) -> Self:
        """The problem with another material, if one is given."""
        return replace(self, physics=Physics(self.physics, material=material))

    @property
    def tolerance(self) -> float:
        """Of forward solves. A change can be a small share of the fields, which then need more."""
        return SOLVE_TOLERANCE if self.physics.knowledge.base is None else CHANGE_TOLERANCE

    def empty(self) -> Tensor:
        """The map (N, N) of no object."""
        return self.data.new_zeros((self.physics.geometry.pixels,) * 2)

    def start(self) -> Tensor:
        """The user's guess, on any grid, or else the empty map."""
        guess = self.physics.knowledge.start
        return self.empty() if guess is None else guess.to(self.data)

    def with_phase(self, chi: Tensor | None) -> "Problem":
        """For a method that needs the complex field. What phase the data lack, a map supplies."""
        if not self.physics.geometry.phaseless:
            return self
        guess = None if chi is None else self.physics.solve(chi, self.tolerance)
        physics = Physics(self.physics, detector=Detector())
        return replace(self, physics=physics, data=self.physics.field(self.data, guess))

    def without(self, pairs: Tensor | None) -> "Problem":
        """One scene's problem as if those pairs, ([F,] S, R), had not been measured."""
        if pairs is None or not pairs.any():
            return self
        data = (self.data * ~pairs)[None]
        return next(Problem.of(self.physics.without(pairs), data, self.snr).scenes())

    def explains(self, misfit: Tensor, model_error: float = MODEL_ERROR) -> bool:
        """Morozov's discrepancy principle: whether one scene's misfits (F,) are the noise's.

        It allows for the model's error, and for that of the noise's estimate.
        """
        noise = float(rms(self.noise.nan_to_num()))
        return self.unexplained(misfit) <= math.hypot(model_error, noise / 4)

    def unexplained(self, misfit: Tensor) -> float:
        """The part of one scene's misfits (F,), as their RMS, that is not noise."""
        return float(beyond_noise(rms(misfit), rms(self.noise.nan_to_num())))
