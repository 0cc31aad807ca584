"""Optimisers over images, each written once."""

from collections.abc import Callable

import torch
from torch import Tensor

from isp.physics.arrays import divide, energy

type Map = Callable[[Tensor], Tensor]
POWER_STEPS = 8
POWER_MARGIN = 1.15  # so few steps of the power iteration fall short by up to this factor


def fista(
    gradient: Map, proximal: Map, start: Tensor, step: Tensor, steps: int, accelerate: bool = True
) -> Tensor:
    """Minimise f + g by x <- prox_g(y - step grad f(y)), with y a little ahead of the last x.

    A. Beck and M. Teboulle, SIAM J. Imaging Sciences 2, 183 (2009). Unless `accelerate`, y is x,
    which is ISTA.
    """
    x = ahead = start
    for q in range(steps):
        x, previous = proximal(torch.addcmul(ahead, step, gradient(ahead), value=-1)), x
        ahead = torch.lerp(previous, x, 1 + q / (q + 3)) if accelerate else x
    return x


def conjugate_gradients(apply: Map, rhs: Tensor, steps: int) -> Tensor:
    """Solve apply(x) = rhs for images (..., N, N), where the map is Hermitian and positive."""
    x, direction, residual = torch.zeros_like(rhs), rhs, rhs
    power = _power(residual)
    for _ in range(steps):
        image = apply(direction)
        step = divide(power, (direction.conj() * image).sum((-2, -1), keepdim=True).real)
        x, residual = x + step * direction, residual - step * image
        power, previous = _power(residual), power
        direction = residual + divide(power, previous) * direction
    return x


def largest_eigenvalue(apply: Map, start: Tensor) -> Tensor:
    """An upper estimate, (..., 1, 1), for a Hermitian map of images, by power iteration."""
    image = start
    for _ in range(POWER_STEPS):
        image = apply(divide(image, _power(image).sqrt()))
    return POWER_MARGIN * _power(image).sqrt()


def _power(images: Tensor) -> Tensor:
    return energy(images, 2)[..., None, None]
