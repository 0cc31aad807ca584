"""Network inputs: measurements (B, [F,] S, R) to real images (B, C, n, n).

An input has `channels(geometry)`, `stride` (n = ceil(N / stride)) and
`__call__(e_sca_mea, physics)`. Each frequency adds channels of its own.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import abs2, divide, energy
from isp.physics.backprop import contrast_fit
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators, derived, operators
from isp.physics.physics import Physics
from isp.physics.subspace import signal_subspace

RIDGE = 1e-4  # of the mean diagonal, added to normal equations so that single precision solves them


def require_tm(method: str, geometry: Geometry) -> None:
    """For a method that takes currents from the complex field, one number a cell."""
    if geometry.polarisation != "TM" or geometry.phaseless:
        raise ValueError(f"{method} serves only TM polarisation, with phase: use the default")


def as_channels(images: list[Tensor]) -> Tensor:
    """Complex stacks (B, C, n, n) to one real stack, channels last, with Re and Im interleaved."""
    last = torch.cat([stack.permute(0, 2, 3, 1) for stack in images], dim=-1)
    return torch.view_as_real(last.contiguous()).flatten(-2).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class BackPropagation:
    """The paper's input: Re and Im of the BP image."""

    stride = 1

    def channels(self, geometry: Geometry) -> int:
        return 2 * len(geometry.wavelengths)

    def __call__(self, e_sca_mea: Tensor, physics: Physics) -> Tensor:
        return as_channels([physics.backpropagate(e_sca_mea)])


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
        return 2 * (geometry.data_shape[-2] + 1) * len(geometry.wavelengths)

    def __call__(self, e_sca_mea: Tensor, physics: Physics) -> Tensor:
        side, stacks = -(-physics.geometry.pixels // self.stride), []
        for ops, data in physics.ops.zip(e_sca_mea):
            receivers, sources, unit = _phases(ops, side)
            data = data * ops.mask / unit
            level = (energy(data, 2) / ops.mask.sum()).sqrt()
            data = divide(data, level[:, None, None]) / ops.mask.sum(1).max().sqrt()
            levels = torch.complex(level, (level + 1e-3).log() / 3)[:, None, None, None]
            images = (data @ receivers).mul_(sources).unflatten(-1, (-1, side, side))
            stacks.append(images.sum(2) if ops.components > 1 else images[:, :, 0])
            stacks.append(levels.expand(-1, 1, side, side))
        return as_channels(stacks)


@derived
def _phases(ops: Operators, side: int) -> tuple[Tensor, Tensor, Tensor]:
    """The conjugate phases of G_mea and E_inc on side x side points, and a unit of field.

    The unit is what a Born scatterer of contrast 1 and one square wavelength would send.
    """
    geometry = ops.geometry
    coarse = operators(geometry.replace(pixels=side), ops.e_inc)
    cells = geometry.cells_per_wavelength**2
    unit = ops.e_inc.abs().mean() * ops.receiver_rows.abs().mean() * cells
    return coarse.adjoint_rows.sgn(), coarse.flat(coarse.e_inc).sgn().conj_physical(), unit


@dataclass(frozen=True)
class DominantCurrent:
    """One contrast image a source, from the dominant current J = J_det + F alpha.

    After Z. Wei and X. Chen, IEEE Trans. Geoscience and Remote Sensing 57, 1849 (2019). The data
    give J_det. F holds the lowest Fourier modes, less what radiates, and alpha best fits the state
    equation J = chi E_tot, with chi taken from J_det. Here that fit is one exact least squares.

    Args:
        cut: singular values of G_mea above this share of the largest give J_det.
        modes: Fourier modes on each side of zero, along each axis.
    """

    cut: float = 0.4
    modes: int = 4
    stride = 1

    def __post_init__(self) -> None:
        checks.number("cut", self.cut, 1e-3, 0.99)
        checks.integer("modes", self.modes, 0, 16)

    def channels(self, geometry: Geometry) -> int:
        require_tm("model_input=dominant_current", geometry)
        return 2 * geometry.data_shape[-2] * len(geometry.wavelengths)

    def __call__(self, e_sca_mea: Tensor, physics: Physics) -> Tensor:
        """J conj(E_tot) / mean_s |E_tot|^2: what each source says that chi is."""
        fields = [self.fields(ops, data) for ops, data in physics.ops.zip(e_sca_mea)]
        return as_channels([j * e.conj() / abs2(e).mean(1, keepdim=True) for j, e in fields])

    def fields(self, ops: Operators, e_sca_mea: Tensor) -> tuple[Tensor, Tensor]:
        """J and E_tot at one frequency, each (B, S, N, N), for a source of unit amplitude."""
        subspace, amplitude = signal_subspace(ops, self.cut), ops.geometry.amplitude
        radiated, smooth, smooth_radiated = _currents(ops, self.cut, self.modes)
        coordinates = subspace.coordinates(e_sca_mea / amplitude)
        j = coordinates @ subspace.currents
        e_tot = coordinates @ radiated + ops.e_inc.flatten(1) / amplitude
        chi = divide(*contrast_fit(j, e_tot, 1))[:, None]
        # alpha (F - chi G_DOI F) = chi E_tot - J_det, for all sources at once.
        matrix = smooth - chi * smooth_radiated
        normal = ridged(matrix @ matrix.mH, RIDGE)
        alpha = torch.linalg.solve(normal, (chi * e_tot - j) @ matrix.mH, left=False)
        shape = (len(j), *ops.e_inc.shape)
        return (j + alpha @ smooth).view(shape), (e_tot + alpha @ smooth_radiated).view(shape)


def ridged(matrices: Tensor, share: float | Tensor) -> Tensor:
    """Hermitian matrices (..., K, K), plus `share` of their mean diagonal times the identity."""
    typical = matrices.diagonal(dim1=-2, dim2=-1).real.mean(-1)[..., None, None]
    identity = torch.eye(matrices.shape[-1], device=matrices.device)
    return matrices + (share * typical + torch.finfo(typical.dtype).eps ** 2) * identity


@derived
def _currents(ops: Operators, cut: float, modes: int) -> tuple[Tensor, Tensor, Tensor]:
    """G_DOI of the radiating currents; F; and G_DOI F. Each is (count, N * N)."""
    subspace, side = signal_subspace(ops, cut), ops.geometry.pixels
    orders, cells = torch.arange(-modes, modes + 1), torch.arange(side)
    waves = torch.exp(2j * torch.pi * orders[:, None] * cells / side).to(ops.e_inc)
    smooth = (waves[:, None, :, None] * waves[:, None, :]).reshape(-1, side**2) / side
    strongest = subspace.currents[: subspace.rank]
    smooth = smooth - smooth @ strongest.mH @ strongest

    def radiated(currents: Tensor) -> Tensor:
        return ops.g_doi(currents.unflatten(1, (side, side))).flatten(1)

    return radiated(subspace.currents), smooth, radiated(smooth)
