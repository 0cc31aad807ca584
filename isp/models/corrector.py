"""The corrector, and the evidence that it reads.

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
NOTES = 3  # images beside those of the directions, which hold sizes and counts
MIXED = 28  # channels a cell that the gate passes on
KEPT_AT_FIRST = -2.0  # logit of the share of a guess that an untrained network keeps
ACTIVATION_LIMIT = 8.0  # standard deviations, so that unfamiliar data cannot blow a guess up
MISFITS = (0.02, 2.0)  # the range that training meets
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

    images: Tensor  # complex, (B, F, DIRECTIONS + NOTES, N, N)
    misfit: Tensor  # (B,)


class Corrector(nn.Module):
    """A network that corrects its own guess in rounds, from the data that it leaves unexplained.

    chi <- net(evidence of the empty domain, evidence of chi, chi), from chi = 0.

    Args:
        widths, depth: of its `ResidualUNet`.
        rounds: corrections in one call.
        lifetime: rounds that a scene stays in training, on average.
        rigs: train for this many random rigs, in place of the geometry's own antennas.
    """

    def __init__(
        self,
        geometry: Geometry,
        widths: Sequence[int] = (64, 96, 128, 160),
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
        self.net = _GatedUNet(len(geometry.wavelengths), widths, depth)

    def forward(self, e_sca_mea: Tensor, physics: Physics) -> Tensor:
        return next(islice(self.guesses(e_sca_mea, physics), self.rounds - 1, None))[0]

    def guesses(
        self, e_sca_mea: Tensor, physics: Physics, start: Tensor | None = None, view: int = 0
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each round's chi (B, N, N) and its misfit (B,), without end. Each takes the next view."""
        guess = e_sca_mea.new_zeros(len(e_sca_mea), *(physics.geometry.pixels,) * 2)
        now = self.evidence(guess, e_sca_mea, physics)
        first = self.overview(now.images)
        if start is not None:
            guess = bounded(start)
            now = self.evidence(guess, e_sca_mea, physics)
        for turn in count(view):
            guess = bounded(self.correct(guess, first, now.images, turn))
            now = self.evidence(guess.detach(), e_sca_mea, physics)
            yield guess, now.misfit

    def overview(self, images: Tensor) -> Tensor:
        """The evidence of the empty domain at half the size, as it has no finer detail."""
        cells = self._padded(images).unflatten(-1, (-1, 2)).unflatten(-3, (-1, 2))
        return cells.mean((-3, -1))

    def correct(self, guess: Tensor, first: Tensor, now: Tensor, view: int) -> Tensor:
        """The next guess, found with the scene turned or mirrored as the `view`th symmetry."""
        views = symmetries(_PAPER)
        moved, pixels = views[view % len(views)], guess.shape[-1]
        order = torch.tensor([*moved.sources, *range(DIRECTIONS, DIRECTIONS + NOTES)])

        def seen(images: Tensor) -> Tensor:
            return as_channels([moved.image(images.flatten(1, 2))])

        gradient = now[:, :, :DIRECTIONS].mean((1, 2))
        plain = self._padded(torch.stack([guess, gradient], 1)[:, None])
        first, now = (i.index_select(2, order.to(i.device)) for i in (first, self._padded(now)))
        chi = self.net(seen(first), seen(now), seen(plain))
        start = (chi.shape[-1] - pixels) // 2
        inside = slice(start, start + pixels)
        return moved.restore(torch.complex(chi[:, 0], chi[:, 1]))[:, inside, inside]

    def start_from(self, model: ResidualUNet) -> None:
        """Take the weights of a model on the paper's `SourceImages`, as the first guess's."""
        weights = self.net.unet.state_dict()
        with torch.no_grad():
            for name, theirs in model.state_dict().items():
                weights[name].zero_()[tuple(map(slice, theirs.shape))] = theirs

    def _padded(self, images: Tensor) -> Tensor:
        """A smaller domain lies in the middle of the trained one, whose side is made even."""
        spare = self.side + self.side % 2 - images.shape[-1]
        return nn.functional.pad(images, (spare // 2, spare - spare // 2) * 2) if spare else images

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
                images.append(_images(block, residual, misfits[-1], angles, domain, cells))
            stack = torch.stack(images, 1).unflatten(-1, guess.shape[1:])
            torch.view_as_real(stack).nan_to_num_(0, 0, 0)  # of a solve that did not converge
            return Evidence(stack, rms(torch.stack(misfits, 1)).nan_to_num(torch.inf))


def bounded(chi: Tensor) -> Tensor:
    return torch.view_as_complex(torch.view_as_real(chi).clamp(LOWEST, HIGHEST))


def _images(
    block: Block, residual: Tensor, misfit: Tensor, angles: Tensor, domain: Tensor, cells: float
) -> Tensor:
    """g_s = conj(U_s) mean_r conj(V_r) residual[s, r], by direction, and the notes on it.

    It is divided by the sizes of U, V and the residual, so that neither units nor the number of
    antennas matter, and fades as the root of the misfit. The notes hold those sizes and numbers.
    `cells` fill a square wavelength.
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
    misfit = misfit[:, None].clamp(*MISFITS)
    pooling = divide(pooling * (pooling > 0.01), (each * size)[:, None])
    pooling *= (DIRECTIONS * misfit[:, None]).sqrt()
    g = pooling @ torch.view_as_real(block.by_source(residual)).flatten(2)
    g = torch.view_as_complex(g.unflatten(2, (-1, 2))).conj_physical_()
    g *= divide(domain, intensity)[:, None]

    level = (size / (typical * cells)).clamp(max=ACTIVATION_LIMIT)  # as `SourceImages` has it
    notes = [
        (level, (level + 1e-3).log() / 3),
        ((intensity / typical + 1e-3).log(), misfit.log() / 2),
        ((n.clamp(max=DENSE) / DIRECTIONS).log() for n in (sources, pairs / sources)),
    ]
    return torch.cat([g, *((torch.complex(*note) * domain)[:, None] for note in notes)], dim=1)


def _angles(geometry: Geometry) -> Tensor:
    x, y = (-geometry.directions if geometry.sources is None else geometry.sources).T
    return torch.tensor(np.rad2deg(np.arctan2(y, x)), dtype=torch.float32)


class _GatedUNet(nn.Module):
    """Products of pairs of images at each cell, and then a `ResidualUNet` at half the size.

    That proposes an image, the share of the guess to keep in its place, and a small correction.
    """

    def __init__(self, frequencies: int, widths: Sequence[int], depth: int) -> None:
        super().__init__()
        channels = 2 * frequencies * (DIRECTIONS + NOTES)
        self.pairs = nn.Conv2d(channels, 2 * MIXED, 1)
        self.guide = nn.Conv2d(4, 2 * MIXED, 1, bias=False)
        self.unet = ResidualUNet(channels + 4 * (MIXED + 4), 2, widths, depth, ACTIVATION_LIMIT)
        self.unet.head = nn.Conv2d(self.unet.head.in_channels, 4 * 5, 3, padding=1)
        for parameter in self.unet.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, first: Tensor, now: Tensor, plain: Tensor) -> Tensor:
        """`plain` holds Re and Im of the guess, and of the misfit's gradient."""
        gate, value = (self.pairs(now) + self.guide(plain)).chunk(2, dim=1)
        cells = torch.cat([(1 + gate.tanh()) * value, plain], dim=1)
        output = self.unet(torch.cat([first, nn.functional.pixel_unshuffle(cells, 2)], dim=1))
        proposal, correction, kept = output.float().split(2, dim=1)
        return torch.lerp(proposal, plain[:, :2], (kept + KEPT_AT_FIRST).sigmoid()) + correction


_PAPER = Geometry.paper()  # its sources are the DIRECTIONS, so its symmetries permute them
