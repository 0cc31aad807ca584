"""Network inputs: measurements (B, S, R) to real images (B, C, n, n).

An input has `channels(geometry)`, `stride` (n = ceil(N / stride)) and `__call__(ops, e_sca_mea)`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import divide, energy
from isp.physics.backprop import backpropagate
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators, derived, operators


def as_channels(images: Tensor) -> Tensor:
    """Complex (B, n, n, C) to real (B, 2C, n, n), Re and Im interleaved, without a copy."""
    return torch.view_as_real(images).flatten(-2).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class BackPropagation:
    """The paper's input: Re and Im of the BP image."""

    stride = 1

    def channels(self, geometry: Geometry) -> int:
        return 2

    def __call__(self, ops: Operators, e_sca_mea: Tensor) -> Tensor:
        return as_channels(backpropagate(ops, e_sca_mea)[..., None])


@dataclass(frozen=True)
class SourceImages:
    """One image a source, (G_mea^H E_sca_mea) conj(E_inc), which keeps what BP's sum cancels.

    Each scene is scaled to unit power, and its level follows as one more channel, so that weak
    and strong scatterers look alike.

    Args:
        stride: cells a sample. The images hold no detail under half a wavelength.
    """

    stride: int = 2

    def __post_init__(self) -> None:
        checks.integer("stride", self.stride, 1, 8)

    def channels(self, geometry: Geometry) -> int:
        return 2 * (geometry.data_shape[0] + 1)

    def __call__(self, ops: Operators, e_sca_mea: Tensor) -> Tensor:
        side = -(-ops.geometry.pixels // self.stride)
        receivers, sources, unit = _tables(ops, side)
        data = e_sca_mea * ops.mask / unit
        level = (energy(data, 2) / ops.mask.sum()).sqrt()
        data = divide(data, level[:, None, None]) / ops.mask.sum(1).max().sqrt()
        images = data.new_empty(len(data), side**2, data.shape[1] + 1)
        images[..., :-1] = (data @ receivers).mul_(sources).mT
        images[..., -1] = torch.complex(level, (level + 1e-3).log() / 3)[:, None]
        return as_channels(images.unflatten(1, (side, side)))


@derived
def _tables(ops: Operators, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """The conjugate phases of G_mea and E_inc on side x side points, and a unit of field.

    The unit is what a Born scatterer of contrast 1 and one square wavelength would send.
    """
    geometry = ops.geometry
    coarse = operators(geometry.replace(pixels=side), ops.e_inc)
    cells = geometry.cells_per_wavelength**2
    unit = ops.e_inc.abs().mean() * ops.receiver_rows.abs().mean() * cells
    return coarse.adjoint_rows.sgn(), coarse.e_inc.flatten(1).sgn().conj_physical(), unit
