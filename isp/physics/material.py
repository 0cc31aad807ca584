"""The material: from a solver's unknowns to the contrast at each frequency."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from isp.physics.arrays import abs2
from isp.physics.geometry import Geometry

FILLED = 0.3  # the contrast from which a cell counts as mostly object: half that of fat in a liquid
FIXED = np.array([[1, 1, 1j], [0, 0, 0], [0, 0, 0]])  # takes the background's dispersion out again


@dataclass(frozen=True)
class Material:
    """The unknowns x (..., N, N) are the contrast at the middle frequency, and here at all.

    Another material overrides `contrast`, with any smooth function of each cell by itself.
    `geometry` is the set-up at the frequency in question.
    """

    def contrast(self, x: Tensor, geometry: Geometry) -> Tensor:
        return x


@dataclass(frozen=True, eq=False)
class Dispersion(Material):
    """chi(f) = x + sum_kj (FIXED + c)[k, j] spectrum_k(f) feature_j(x), one law for all cells.

    The features are the share of the cell that the object fills, Re x and Im x. The spectra vanish
    at the reference frequency. With c = 0 the object has the same eps_r at every frequency. Other
    values give conductors, and tissues whose Debye parameters are linear in one another.

    Args:
        frequency, background: the reference frequency in Hz, and the background's eps_r there.
        coefficients: (18,), the real and imaginary part of each c[k, j] in turn.
    """

    frequency: float
    background: complex
    coefficients: NDArray = field(default_factory=lambda: np.zeros(18))

    @classmethod
    def none(cls, geometry: Geometry) -> "Dispersion":
        """Of an object whose eps_r does not change with frequency."""
        return cls(geometry.frequencies[geometry.middle], geometry.eps_background)

    def contrast(self, x: Tensor, geometry: Geometry) -> Tensor:
        factors = self._spectra(geometry) @ (FIXED + self.coefficients.view(complex).reshape(3, 3))
        return x + sum(map(torch.mul, self._features(x), factors.tolist()))

    def terms(self, x: Tensor, geometry: Geometry) -> Tensor:
        """The derivative of the contrast by each coefficient, (18, N, N)."""
        factors = torch.from_numpy(np.outer(self._spectra(geometry), [1, 1j])).to(x)
        features = torch.stack(self._features(x))
        return (factors[:, None, :, None, None] * features[:, None]).flatten(0, 2)

    def _spectra(self, geometry: Geometry) -> NDArray:
        """Of the background, of a conductivity, and of a broad relaxation."""
        ratio = self.background / geometry.eps_background
        pitch = geometry.frequencies[0] / self.frequency
        return np.array([ratio - 1, ratio * (1 / pitch - 1), ratio * np.log(pitch)])

    def _features(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return -torch.expm1(-abs2(x) / FILLED**2), x.real, x.imag


@dataclass(frozen=True, eq=False)
class OnTop(Material):
    """The unknowns are a change of the map `base` (N, N), whose own material it is."""

    base: Tensor
    material: Material

    def contrast(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self.material.contrast(self.base + x, geometry)
