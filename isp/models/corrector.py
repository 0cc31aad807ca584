"""A network that corrects a guess, from the data that the guess leaves unexplained.

It is a learned gradient scheme, after J. Adler and O. Oktem, Inverse Problems 33, 124007 (2017).
The network sees the misfit's gradient before the sum over sources, which keeps what that cancels.
"""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from isp import checks
from isp.models.inputs import as_channels, require_tm
from isp.models.residual import ResidualUNet
from isp.physics.arrays import abs2, divide, energy, rms, total_intensity
from isp.physics.geometry import Geometry
from isp.physics.jacobian import Block
from isp.physics.physics import Physics
from isp.physics.symmetry import symmetries

DIRECTIONS = 36  # of incidence, into which the sources of any rig are pooled
SPREAD, REACH = 4, 35  # degrees: sources this alike are averaged; one further off is not used
DENSE = 56  # antennas that sample the fields of 5.6 wavelengths fully
FAINT = 0.1  # of a guess's peak. Weaker cells scatter once, which keeps the solve on the object
MOST_SOLVED = 3 / 8  # of the trained grid's cells, which bounds the cost of a hazy guess
LOWEST, HIGHEST = -1.0, 8.0  # of a guess, in Re chi and Im chi
MIXED = 48  # channels a cell that the gate passes on
ACTIVATION_LIMIT = 8.0  # standard deviations, so that unfamiliar data cannot blow a guess up
TOLERANCE = 1e-3  # of the forward solves


class Rig(NamedTuple):
    """Other antennas for each of B scenes, as mixtures of a physics's M. Spare rows are zero."""

    sources: Tensor  # (B, S, M)
    receivers: Tensor  # (B, R, M)
    mask: Tensor  # (B, S, R)
    angles: Tensor  # (B, S), of the sources as seen from the centre, in degrees
    domain: Tensor  # (B, N, N), the cells that it images

    def measure(self, e_sca_mea: Tensor) -> Tensor:
        """(B, M, M) to (B, S, R)."""
        return self.sources @ e_sca_mea @ self.receivers.mT * self.mask

    def linearise(self, block: Block) -> Block:
        u, v = self.sources @ block.u, self.receivers @ block.modes
        return Block(u, v, None, self.mask.float(), self.measure(block.field))


class Evidence(NamedTuple):
    """What the data say of a guess."""

    images: Tensor  # complex, (B, F, DIRECTIONS + 2, N, N)
    misfit: Tensor  # (B,)


class Corrector(nn.Module):
    """chi <- chi + net(evidence of chi, evidence of the empty domain, chi), from chi = 0.

    Args:
        widths, depth: of its `ResidualUNet`.
        rounds: corrections in one call.
        lifetime: rounds that a scene stays in training, on average.
        rigs: train for this many random rigs, in place of the geometry's own antennas.
    """

    def __init__(
        self,
        geometry: Geometry,
        widths: Sequence[int] = (112, 144, 192),
        depth: int = 1,
        rounds: int = 8,
        lifetime: int = 6,
        rigs: int = 0,
    ) -> None:
        super().__init__()
        require_tm("model=corrector", geometry)
        self.side = geometry.pixels
        self.rounds = checks.integer("rounds", rounds, 1, 1000)
        self.lifetime = checks.integer("lifetime", lifetime, 1, 64)
        self.rigs = checks.integer("rigs", rigs, 0, 10_000)
        images = 2 * len(geometry.wavelengths) * (DIRECTIONS + 2) + 1
        self.net = _GatedUNet(2 * images, widths, depth)

    def forward(self, e_sca_mea: Tensor, physics: Physics) -> Tensor:
        return next(islice(self.guesses(e_sca_mea, physics), self.rounds - 1, None))[0]

    def guesses(self, e_sca_mea: Tensor, physics: Physics) -> Iterator[tuple[Tensor, Tensor]]:
        """Each round's chi (B, N, N) and its misfit (B,), without end. Each takes the next view."""
        guess = e_sca_mea.new_zeros(len(e_sca_mea), *(physics.geometry.pixels,) * 2)
        first = now = self.evidence(guess, e_sca_mea, physics)
        for turn in count():
            guess = bounded(self.correct(guess, first.images, now.images, turn))
            now = self.evidence(guess.detach(), e_sca_mea, physics)
            yield guess, now.misfit

    def correct(self, guess: Tensor, first: Tensor, now: Tensor, view: int) -> Tensor:
        """The next guess, found with the scene turned or mirrored as the `view`th symmetry."""
        views = symmetries(_PAPER)
        moved, pixels = views[view % len(views)], guess.shape[-1]
        order = torch.tensor([*moved.sources, DIRECTIONS, DIRECTIONS + 1]).to(guess.device)
        stacks = [images.index_select(2, order).flatten(1, 2) for images in (first, now)]
        images = as_channels([moved.image(stack) for stack in (*stacks, guess[:, None])])
        # A smaller domain lies in the middle of the trained one, whose side is made even.
        spare = self.side + self.side % 2 - pixels
        images = (
            nn.functional.pad(images, (spare // 2, spare - spare // 2) * 2) if spare else images
        )
        inside = slice(spare // 2, spare // 2 + pixels)
        change = self.net(images)[..., inside, inside].float()
        return guess + moved.restore(torch.complex(change[:, 0], change[:, 1]))

    @torch.no_grad()
    def evidence(
        self, guess: Tensor, e_sca_mea: Tensor, physics: Physics, rig: Rig | None = None
    ) -> Evidence:
        """Simulate the guess, and carry what it leaves of the data back through its own fields."""
        with torch.autocast(guess.device.type, enabled=False):
            size = abs2(guess).flatten(1)
            most = min(int(MOST_SOLVED * self.side**2) + 1, size.shape[1])
            largest = size.topk(most).values
            floor = torch.maximum(FAINT**2 * largest[:, :1], largest[:, -1:])
            strong = guess * (size >= floor).view_as(guess)
            blocks = physics.linearise(physics.solve(strong, TOLERANCE, strict=False)).blocks
            angles, domain = _angles(physics.geometry).to(size.device), torch.ones_like(size)
            if rig is not None:
                blocks, angles = list(map(rig.linearise, blocks)), rig.angles
                domain = rig.domain.flatten(1).float()
            images, misfits = [], []
            for block, (ops, data) in zip(blocks, physics.ops.zip(e_sca_mea), strict=True):
                residual = data * block.weights - block.field - block((guess - strong).flatten(1))
                misfits.append(divide(energy(residual, 2), energy(data, 2)).sqrt())
                cells = ops.geometry.cells_per_wavelength**2
                images.append(_images(block, residual, angles, domain, cells))
            stack = torch.stack(images, 1).unflatten(-1, guess.shape[1:])
            torch.view_as_real(stack).nan_to_num_(0, 0, 0)  # of a solve that did not converge
            return Evidence(stack, rms(torch.stack(misfits, 1)).nan_to_num(torch.inf))


def bounded(chi: Tensor) -> Tensor:
    return torch.view_as_complex(torch.view_as_real(chi).clamp(LOWEST, HIGHEST))


def _images(block: Block, residual: Tensor, angles: Tensor, domain: Tensor, cells: float) -> Tensor:
    """g_s = U_s mean_r V_r conj(residual[s, r]), by direction: (B, DIRECTIONS + 2, N * N).

    It is divided by the sizes of U, V and the residual, so that neither units nor the number of
    antennas matter. The last two images hold those sizes and numbers. `cells` fill a square
    wavelength.
    """
    measured = block.weights.expand(residual.shape)
    each = measured.sum(2)
    sources, receivers = (each > 0).sum(1, keepdim=True), measured.any(1).sum(1, keepdim=True)
    pairs = each.sum(1, keepdim=True)
    intensity = (
        total_intensity(block.u, -2) / sources * total_intensity(block.modes, -2) / receivers
    ).sqrt()
    typical = (intensity * domain).sum(1, keepdim=True) / domain.sum(1, keepdim=True)
    size = (energy(residual, 2)[:, None] / pairs).sqrt()

    gaps = (angles[..., None, :] - torch.arange(0, 360, 360 / DIRECTIONS).to(size)[:, None]) % 360
    gaps = torch.where(each[:, None] > 0, torch.minimum(gaps, 360 - gaps), 360)
    pooling = (-((nn.functional.pad(gaps, (1, 0), value=REACH) / SPREAD) ** 2)).softmax(-1)[..., 1:]
    pooling = divide(pooling * (pooling > 0.01), (each * size)[:, None]) * DIRECTIONS**0.5
    g = pooling @ torch.view_as_real(block.by_source(residual)).flatten(2)
    g = torch.view_as_complex(g.unflatten(2, (-1, 2))) * divide(domain, intensity)[:, None]

    level = (size / (typical * cells) + 1e-4).log() / 2 + 1
    sizes = torch.complex((intensity / typical + 1e-3).log(), level.expand_as(intensity))
    counts = torch.complex(*((n.clamp(max=DENSE) / 4).log() for n in (sources, pairs / sources)))
    return torch.cat([g, (sizes * domain)[:, None], (counts * domain)[:, None]], dim=1)


def _angles(geometry: Geometry) -> Tensor:
    x, y = (-geometry.directions if geometry.sources is None else geometry.sources).T
    return torch.tensor(np.rad2deg(np.arctan2(y, x)), dtype=torch.float32)


class _GatedUNet(nn.Module):
    """Products of pairs of images at each cell, and then a `ResidualUNet` at half the size."""

    def __init__(self, channels: int, widths: Sequence[int], depth: int) -> None:
        super().__init__()
        self.pairs = nn.Conv2d(channels, 2 * MIXED, 1)
        self.fold = nn.Conv2d(MIXED, widths[0], 2, 2)
        self.unet = ResidualUNet(widths[0], 2, widths, depth, ACTIVATION_LIMIT)

    def forward(self, images: Tensor) -> Tensor:
        gate, value = self.pairs(images).chunk(2, dim=1)
        return self.unet(self.fold((1 + gate.tanh()) * value))


_PAPER = Geometry.paper()  # its sources are the DIRECTIONS, so its symmetries permute them
