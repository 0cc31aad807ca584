"""Network inputs: measurements (B, S, R) to real images (B, C, n, n).

An input has `channels(geometry)`, `stride` (n = ceil(N / stride)) and `__call__(ops, e_sca_mea)`.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import divide, energy
from isp.physics.backprop import backpropagate
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators, operators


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
        bands: images a source, from receivers at that many ranges of the scattering angle.
            Forward scattering shows phase delay, and back-scattering shows edges.
    """

    stride: int = 2
    bands: int = 2

    def __post_init__(self) -> None:
        checks.integer("stride", self.stride, 1, 8)
        checks.integer("bands", self.bands, 1, 8)

    def channels(self, geometry: Geometry) -> int:
        return 2 * (self.bands * geometry.data_shape[0] + 1)

    def __call__(self, ops: Operators, e_sca_mea: Tensor) -> Tensor:
        receivers, sources, windows, unit = _tables(self, ops)
        data = e_sca_mea * ops.mask / unit
        level = (energy(data, 2) / ops.mask.sum()).sqrt()
        banded = (divide(data, level[:, None, None])[:, None] * windows).flatten(1, 2)
        images = data.new_empty(len(data), len(receivers), banded.shape[1] + 1)
        for image, scene in zip(images, banded, strict=True):
            torch.mul(receivers @ scene.T, sources, out=image[:, :-1])
        images[..., -1] = torch.complex(level, (level + 1e-3).log() / 3)[:, None]
        return as_channels(images.unflatten(1, (round(len(receivers) ** 0.5), -1)))


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _tables(self: SourceImages, ops: Operators) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Conjugate phases of G_mea (n^2, R) and E_inc (n^2, bands S), band windows, a field unit."""
    geometry = ops.geometry
    samples = operators(geometry.replace(pixels=-(-geometry.pixels // self.stride)), ops.e_inc)
    receivers, sources = (
        waves.flatten(1).T.sgn().conj_physical().contiguous()
        for waves in (samples.receiver_rows, samples.e_inc)
    )
    travel = geometry.directions if geometry.sources is None else -geometry.sources
    angle = np.abs(np.angle((geometry.receivers @ [1, 1j]) / (travel @ [1, 1j])[:, None]))
    # Overlapping triangles that sum to 1, narrowest in the forward direction.
    place = np.sqrt(angle / np.pi) * self.bands - 0.5
    offsets = place.clip(0, self.bands - 1) - np.arange(self.bands)[:, None, None]
    windows = torch.tensor((1 - np.abs(offsets)).clip(0), device=ops.device).float() * ops.mask
    # Each band at about the same strength: fields fall with the scattering angle.
    gain = 2.0 ** torch.arange(self.bands, device=ops.device)[:, None, None]
    windows = windows * gain / ops.mask.sum(1).max().sqrt()
    # The field of a Born scatterer of unit contrast and one square wavelength.
    cells = (2 * np.pi / abs(geometry.wavenumber) / geometry.cell_size) ** 2
    unit = ops.e_inc.abs().mean() * ops.receiver_rows.abs().mean() * cells
    return receivers, sources.repeat(1, self.bands), windows, unit
