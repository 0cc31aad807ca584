"""Solvers that make one linear estimate: back-propagation, and the Born approximation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import divide
from isp.physics.physics import Physics
from isp.solvers.base import Solution
from isp.solvers.optimisers import conjugate_gradients, largest_eigenvalue


@dataclass(frozen=True)
class BP:
    """Back-propagation; with several frequencies, the mean of their images.

    X. Chen, Computational Methods for Electromagnetic Inverse Scattering (2018), chapter 6.
    """

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        physics = Physics(physics, e_sca_mea)
        return Solution(physics.backpropagate(physics.field(e_sca_mea)).mean(-3))


class DataEquation:
    """E_sca_mea = G chi with G = G_mea diag(E_tot), each frequency scaled by its data's norm.

    Args:
        e_tot: (B, [F,] S, N, N); by default E_inc.

    Attributes:
        normal: applies G^H G to images (B, N, N).
        projection: G^H E_sca_mea, (B, N, N).
        lipschitz: at least the largest eigenvalue of G^H G, (B, 1, 1).
    """

    def __init__(self, physics: Physics, e_sca_mea: Tensor, e_tot: Tensor | None = None) -> None:
        size = physics.norm(e_sca_mea)
        weights = divide(size > 0, size).float()
        matrix = physics.born(e_tot).weighted(weights)
        self.normal = matrix.normal
        self.projection = matrix.adjoint(physics.ops.scaled(e_sca_mea, weights))
        self.lipschitz = largest_eigenvalue(self.normal, torch.ones_like(self.projection))


@dataclass(frozen=True)
class Born:
    """The Born approximation, for objects so weak that they leave the wave inside them unchanged.

    chi = argmin ||E_sca_mea - G_mea E_inc chi||^2 + lambda ||chi||^2, by conjugate gradients. See
    X. Chen, Computational Methods for Electromagnetic Inverse Scattering (2018), chapter 6.

    Args:
        regularisation: Tikhonov's lambda, as a share of the normal matrix's largest eigenvalue.
    """

    regularisation: float = 0.01

    def __post_init__(self) -> None:
        checks.number("regularisation", self.regularisation, 1e-6)

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        equation = DataEquation(Physics(physics, e_sca_mea), e_sca_mea)

        def regularised(chi: Tensor) -> Tensor:
            return divide(equation.normal(chi), equation.lipschitz) + self.regularisation * chi

        rhs = divide(equation.projection, equation.lipschitz)
        steps = int(3 / self.regularisation**0.5) + 1  # CG's bound for an error of 0.5%
        return Solution(conjugate_gradients(regularised, rhs, steps))
