"""The law of an object's dispersion, fitted along with its map.

Its few coefficients are eliminated from each linear step: the variable projection of G. H. Golub
and V. Pereyra, SIAM J. Numerical Analysis 10, 413 (1973).
"""

from dataclasses import replace

import torch
from torch import Tensor

from isp.physics.jacobian import Jacobian
from isp.physics.material import Dispersion, Material
from isp.solvers.base import Problem

SPREAD = 1.0  # of a coefficient, before the data are heard. A conductor's is 1
RIDGE = 1e-5  # of the data's mean curvature, as the spectra are nearly alike in a narrow band


class Eliminated:
    """min over c of ||A d + B c + r||^2 + ||(c0 + c) / SPREAD||^2, as a function of d.

    Args:
        jacobian, residual: A and r, weighted, at the map x.
    """

    def __init__(self, law: Dispersion, x: Tensor, jacobian: Jacobian, residual: Tensor) -> None:
        columns = jacobian.of_contrast([law.terms(x, ops.geometry) for ops in jacobian.ops])
        b, coupling = (_rows(values).double() for values in (columns, jacobian.adjoint(columns)))
        curvature = b @ b.T
        curvature.diagonal().add_(SPREAD**-2 + RIDGE * curvature.diagonal().mean())
        slope = b @ _rows(residual[None])[0].double()
        slope += torch.from_numpy(law.coefficients / SPREAD**2).to(slope)
        # In coordinates where the curvature is 1, single precision is enough.
        self.law, self.root = law, torch.linalg.inv(torch.linalg.cholesky(curvature))
        self.coupling, self.slope = (self.root @ coupling).float(), (self.root @ slope).float()

    def half_gradient(self, change: Tensor) -> Tensor:
        """What the best c adds to A^H (A d + r), for d = `change` (N, N)."""
        return torch.view_as_complex((self._best(change) @ self.coupling).view(*change.shape, 2))

    def after(self, change: Tensor, length: float) -> Dispersion:
        """The law that goes with a share `length` of the step `change`."""
        step = (self._best(change).double() @ self.root).numpy(force=True)
        return replace(self.law, coefficients=self.law.coefficients + length * step)

    def _best(self, change: Tensor) -> Tensor:
        return -torch.addmv(self.slope, self.coupling, _rows(change[None])[0])


def as_dispersive(scene: Problem) -> Problem:
    """In a background that disperses, an object of no given material has a law of its own."""
    geometry = scene.physics.geometry
    if geometry.dispersive and type(scene.physics.material) is Material:
        return scene.made_of(Dispersion.none(geometry))
    return scene


def penalty(law: object) -> float:
    """The prior's cost of a material."""
    return float(((law.coefficients / SPREAD) ** 2).sum()) if isinstance(law, Dispersion) else 0.0


def _rows(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj()).flatten(1)
