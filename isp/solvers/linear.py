"""Solvers that make one linear estimate: back-propagation, and the Born approximation."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import divide, energy
from isp.physics.backprop import backpropagate
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators
from isp.solvers.base import Solution, by_frequency
from isp.solvers.jacobian import Jacobian, largest_eigenvalue, normal


@dataclass
class BP:
    """Back-propagation; with several frequencies, the mean of their images."""

    def __call__(self, geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> Solution:
        images = [backpropagate(ops, data) for ops, data in by_frequency(geometry, e_sca_mea)]
        return Solution(torch.stack(images).mean(0))


class DataEquation:
    """E_sca_mea = G chi with G = G_mea diag(E_tot), each frequency scaled by its data's norm.

    Args:
        problems: operators and measurements (B, S, R) at each frequency.
        fields: E_tot at each, (B, S, N, N) or (S, N, N).

    Attributes:
        projection: G^H E_sca_mea, (B, N * N).
        lipschitz: at least the largest eigenvalue of G^H G, (B, 1).
    """

    def __init__(
        self, problems: Sequence[tuple[Operators, Tensor]], fields: Sequence[Tensor]
    ) -> None:
        self.jacobians, projections = [], []
        for (ops, data), e_tot in zip(problems, fields, strict=True):
            size = energy(data.to(torch.complex128), 2).sqrt().float()[:, None, None]
            basis, modes = ops.receiver_modes
            jacobian = Jacobian(e_tot.flatten(-2), modes.flatten(1), basis, divide(ops.mask, size))
            self.jacobians.append(jacobian)
            projections.append(jacobian.adjoint(divide(data, size)))
        self.projection = torch.stack(projections).sum(0)
        self.lipschitz = largest_eigenvalue(self.normal, torch.ones_like(self.projection))

    def normal(self, chi: Tensor) -> Tensor:
        """G^H G chi, for chi (B, N * N)."""
        return normal(self.jacobians, chi)


@dataclass
class Born:
    """argmin ||E_sca_mea - G_mea E_inc chi||^2 + lambda ||chi||^2, by conjugate gradients.

    Args:
        regularisation: lambda, as a share of the normal matrix's largest eigenvalue.
    """

    regularisation: float = 0.01

    def __post_init__(self) -> None:
        checks.number("regularisation", self.regularisation, 1e-6)

    def __call__(self, geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> Solution:
        problems = by_frequency(geometry, e_sca_mea)
        equation = DataEquation(problems, [ops.e_inc for ops, _ in problems])
        direction = residual = divide(equation.projection, equation.lipschitz)
        chi, power = torch.zeros_like(residual), energy(residual, 1)[:, None]
        for _ in range(int(3 / self.regularisation**0.5) + 1):  # CG's bound for an error of 0.5%
            image = divide(equation.normal(direction), equation.lipschitz)
            image += self.regularisation * direction
            step = divide(power, torch.linalg.vecdot(direction, image).real[:, None])
            chi, residual = chi + step * direction, residual - step * image
            power, previous = energy(residual, 1)[:, None], power
            direction = residual + divide(power, previous) * direction
        return Solution(chi.unflatten(1, (geometry.pixels, -1)))
