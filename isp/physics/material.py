"""The material: from a solver's unknowns to the contrast at each frequency."""

from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from isp.physics.arrays import abs2, resampled
from isp.physics.geometry import Geometry
from isp.physics.interfaces import LATTICE, METAL

FILLED = 0.3  # the contrast from which a cell counts as mostly object: half that of fat in a liquid
SOLID = 2.0  # Im x of a cell that is all metal: about a strong contrast, for the prior's sake
MOSTLY = 0.9  # of the largest share of metal: a cell's centre is then about on the surface
OVERRUN = 0.001  # past none and all, so that both have their true slope
FIXED = np.array([[1, 1, 1j], [0, 0, 0], [0, 0, 0]])  # takes the background's dispersion out again


@dataclass(frozen=True, eq=False)
class Material:
    """The unknowns x (..., N, N) are the contrast at the middle frequency, and here at all.

    Another material overrides `contrast`, with any smooth function of each cell by itself.
    `geometry` is the set-up at the frequency in question.
    """

    def contrast(self, x: Tensor, geometry: Geometry) -> Tensor:
        return x

    def metal(self, x: Tensor) -> Tensor:
        """The cells (N, N) of a map that are metal."""
        return torch.zeros_like(x, dtype=torch.bool)

    def reported(self, x: Tensor, geometry: Geometry) -> Tensor:
        """The contrast (N, N) that a user is given, at the geometry's middle frequency."""
        return x


@dataclass(frozen=True, eq=False)
class Dispersion(Material):
    """A material whose permittivity changes with frequency, by one law for all cells.

    chi(f) = x + sum_kj (FIXED + c)[k, j] spectrum_k(f) feature_j(x).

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

    def metal(self, x: Tensor) -> Tensor:
        return self.material.metal(self.base + x)

    def reported(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self.material.reported(self.base + x, geometry)


@dataclass(frozen=True, eq=False)
class WithMetal(Material):
    """In the cells of a `zone` (N, N), Im x / SOLID is the share of metal, and not a loss.

    That share moves the surface on which the field vanishes, as in `interfaces.conducting`, at
    every frequency alike. All else is of the other `material`.
    """

    zone: Tensor
    material: Material

    def contrast(self, x: Tensor, geometry: Geometry) -> Tensor:
        share = self.share(x)
        sheet = share / (1 - share + LATTICE * share)
        kh = geometry.wavenumber * geometry.size / x.shape[-1]
        return self.material.contrast(self.rest(x), geometry) - sheet / kh**2

    def metal(self, x: Tensor) -> Tensor:
        share = self.share(x)
        return share > MOSTLY * share.max().clamp(0.1, 1)

    def reported(self, x: Tensor, geometry: Geometry) -> Tensor:
        return torch.where(self.metal(x), METAL / geometry.eps_background - 1, self.rest(x))

    def _zone(self, x: Tensor) -> Tensor:
        return resampled(self.zone, x.shape[-1])

    def share(self, x: Tensor) -> Tensor:
        return (x.imag / SOLID).clamp(-OVERRUN, 1 + OVERRUN) * self._zone(x)

    def rest(self, x: Tensor) -> Tensor:
        return x - 1j * x.imag.clamp(min=-OVERRUN * SOLID) * self._zone(x)
