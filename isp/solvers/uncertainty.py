"""How far the data determine a map, from the physics linearised about it.

Errors of the kind that a map may have are drawn at random, and simulated with noise. Whatever of
them a least-squares fit cannot take back, the real fit may have left too. This is the
randomize-then-optimize sampler of Bardsley, Solonen, Haario and Laine, SIAM J. Scientific
Computing 36, A1895 (2014). As it counts what the data cannot see, it includes a prior's bias.
"""

from functools import cached_property, partial

import torch
from torch import Tensor

from isp.physics.arrays import abs2, blurred, divide
from isp.physics.jacobian import Jacobian
from isp.physics.material import Material
from isp.solvers.base import Problem
from isp.solvers.measures import dilated
from isp.solvers.optimisers import Map, conjugate_gradients
from isp.solvers.weighting import inverse_deviations

SAMPLES = 12
STEPS = 16  # of conjugate gradients. What these do not reach, a model's errors would hide
DETAIL = 1 / 16  # wavelengths of the background: an edge's position is uncertain over this
BODY = 1 / 6  # wavelengths over which the errors inside an object are alike
# Before the data are heard, as shares of the step at an edge and of the contrast nearby. They make
# the result match real errors on generated problems.
EDGE_ERROR, BODY_ERROR = 0.14, 0.25
GOOD_FIT = 0.1  # of the data, over the noise
NEARBY = 0.03  # share of the peak, under which cells count as empty


class Linearised:
    """One scene's physics about the map `chi` (N, N).

    Attributes:
        scene: at its `sample` of frequencies, each of which stands for its neighbours too.
        misfit: (F,), at those; NaN if the forward solve failed.
    """

    def __init__(self, whole: Problem, chi: Tensor) -> None:
        scene = whole.at(whole.sample)
        self.repeats = len(whole.physics.ops) / len(scene.physics.ops)
        self.scene, self.chi, physics = scene, chi, scene.physics
        self.cells = physics.geometry.cells_per_wavelength
        self.state = physics.solve(chi, scene.tolerance, strict=False)
        self.misfit = physics.misfit(self.state.data, scene.data)
        self.envelope = blurred(dilated(chi.abs(), DETAIL * self.cells), BODY * self.cells)
        self.region = self.envelope > NEARBY * self.envelope.max()
        self.metal = physics.material.metal(chi)
        self.free = ~self.metal if physics.free is None else physics.free & ~self.metal
        self.body = self.envelope * (self.free | self.metal) * self.region
        self.envelope, self.region = self.envelope * self.free, self.region & self.free

    @cached_property
    def _jacobian(self) -> Jacobian:
        return self.scene.physics.linearise(self.state)

    def std(self) -> Tensor:
        """The RMS error of each cell's chi, (N, N)."""
        reach, width = DETAIL * self.cells, BODY * self.cells
        steps = [
            dilated(part, reach) + dilated(-part, reach) for part in (self.chi.real, self.chi.imag)
        ]
        edges = EDGE_ERROR * blurred(torch.hypot(*steps), reach / 2) * self.free
        body = BODY_ERROR * self.envelope * max(2 * torch.pi**0.5 * width, 1)  # of unit variance

        def errors(white: Tensor) -> Tensor:
            return edges * white + body * blurred(white, width)

        def adjoint(image: Tensor) -> Tensor:
            return edges * image + blurred(body * image, width)

        generator = torch.Generator().manual_seed(0)

        def noise(*shape: int) -> Tensor:
            return torch.randn(shape, dtype=self.chi.dtype, generator=generator).to(self.chi.device)

        drawn = errors(noise(SAMPLES, *self.chi.shape))
        jacobian = self._whitened(self._jacobian, self.misfit, self.region)
        data = jacobian(drawn)
        left = drawn - _fitted(jacobian, data + noise(*data.shape), errors, adjoint)
        std = blurred(abs2(left).mean(0), reach / 2).sqrt().nan_to_num(torch.inf)
        return torch.where(self.free, std, 0)

    def unseen(self, transparent: bool = False) -> float:
        """The share of a smooth body, where the map has matter, that a fit could not recover.

        Args:
            transparent: as if the map did not scatter, so that only the antennas count.
        """
        plain, noise = self.scene.made_of(Material()), self.scene.noise.nan_to_num()
        jacobian = plain.physics.born() if transparent else self._jacobian
        # A poor fit is no fault of the coverage.
        body, cells = self.body.to(self.chi.dtype), self.body > 0
        jacobian = self._whitened(jacobian, self.misfit.minimum(noise + GOOD_FIT), cells)
        scaled = partial(torch.mul, self.body.max() * cells)
        left = body - _fitted(jacobian, jacobian(body), scaled, scaled)
        return float(divide(left.norm(), body.norm()))

    def _whitened(self, jacobian: Jacobian, misfit: Tensor, cells: Tensor) -> Jacobian:
        weights = self.repeats**0.5 * inverse_deviations(self.scene, misfit)
        return jacobian.weighted(weights).within(cells)


def _fitted(jacobian: Jacobian, data: Tensor, errors: Map, adjoint: Map) -> Tensor:
    """L argmin ||A L w - data||^2 + ||w||^2, where L is `errors`."""

    def normal(white: Tensor) -> Tensor:
        return adjoint(jacobian.normal(errors(white))) + white

    return errors(conjugate_gradients(normal, adjoint(jacobian.adjoint(data)), STEPS))
