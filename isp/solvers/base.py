"""The one signature of a solver, and what the solvers share."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from isp.physics.arrays import divide, energy
from isp.physics.forward import simulate
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators, operators


@dataclass
class Solution:
    chi: Tensor  # (B, N, N)
    converged: Tensor | None = None  # (B,); None for a method that does not iterate
    history: list[list[float]] | None = None  # each scene's relative data misfit, by iteration
    misfit: Tensor | None = None  # (B, F), of the full forward model, if the solver has it
    doubts: list[list[str]] | None = None  # the solver's own reasons to distrust each scene


class Solver(Protocol):
    def __call__(self, geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> Solution:
        """Recover chi from complex64 measurements (B, *geometry.data_shape).

        `snr`, in dB, is None unless the user gave it.
        """


def by_frequency(geometry: Geometry, e_sca_mea: Tensor) -> list[tuple[Operators, Tensor]]:
    """Operators and measurements (B, S, R) at each frequency, lowest first."""
    data = e_sca_mea.unbind(1) if geometry.multifrequency else [e_sca_mea]
    pairs = [(operators(g, d), d) for g, d in zip(geometry.per_frequency, data, strict=True)]
    return sorted(pairs, key=lambda pair: pair[0].geometry.frequencies)


def relative_misfit(predicted: Tensor, e_sca_mea: Tensor) -> Tensor:
    """||predicted - E_sca_mea|| / ||E_sca_mea|| at each frequency, (B, F)."""
    data = e_sca_mea.to(torch.complex128)
    squares = divide(energy(predicted - data, 2), energy(data, 2))
    return squares.reshape(len(data), -1).sqrt().float()


def rms(values: Tensor) -> Tensor:
    """Over the last axis."""
    return values.square().mean(-1).sqrt()


def data_misfit(geometry: Geometry, chi: Tensor, e_sca_mea: Tensor) -> Tensor:
    """The relative misfit of maps chi (B, N, N), simulated on the grid as given."""
    misfits = []
    for ops, data in by_frequency(geometry, e_sca_mea):
        predicted = [simulate(ops.geometry, c, 1, tolerance=1e-3).e_sca_mea for c in chi.split(32)]
        misfits.append(relative_misfit(torch.cat(predicted), data))
    return torch.cat(misfits, dim=1)


def physical(chi: Tensor, background: complex) -> Tensor:
    """The nearest contrast with Re eps_r >= 1 and Im eps_r >= 0."""
    excess = chi * background  # eps_r - eps_background
    real = excess.real.clamp(min=min(1 - background.real, 0))
    return torch.complex(real, excess.imag.clamp(min=-background.imag)) / background
