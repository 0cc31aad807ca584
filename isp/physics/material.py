"""The material: from a solver's unknowns to the contrast at each frequency."""

from dataclasses import dataclass

import torch
from torch import Tensor

from isp.physics.geometry import Geometry


@dataclass(frozen=True)
class Material:
    """The unknowns x (..., N, N) are the contrast itself, the same at every frequency.

    Another material overrides these methods. It must be affine in Re x and Im x, cell by cell.
    `geometry` is the set-up at the frequency in question.
    """

    def contrast(self, x: Tensor, geometry: Geometry) -> Tensor:
        return x

    def derivative(self, change: Tensor, geometry: Geometry) -> Tensor:
        """The change of the contrast for a change of x."""
        return change

    def adjoint(self, change: Tensor, geometry: Geometry) -> Tensor:
        """Of `derivative`, under the inner product Re <a, b>."""
        return change

    def project(self, x: Tensor, geometry: Geometry) -> Tensor:
        """The nearest unknowns with Re eps_r >= 1 and Im eps_r >= 0."""
        background = geometry.eps_background
        if background == 1:
            return torch.view_as_complex(torch.view_as_real(x.resolve_conj()).clamp(min=0))
        excess = x * background  # eps_r - eps_background
        real = excess.real.clamp(min=min(1 - background.real, 0))
        return torch.complex(real, excess.imag.clamp(min=-background.imag)) / background
