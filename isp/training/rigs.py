"""Random rigs whose data follow from those of one dense ring, with no further simulation."""

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from isp.models.corrector import Rig
from isp.physics.geometry import Geometry, ring
from isp.physics.incident import hankel0

MOST_SOURCES, MOST_RECEIVERS = 48, 64
SMALL = (0.16, 0.7)  # range of a small domain's side, as a share of the whole
# Odds of the paper's rig, of another on the whole domain, and of one on a small domain. Most
# scenes fit no small domain, so those that do must prefer one.
ODDS = (0.7, 1, 12)
RIDGE = 1e-4  # of the strongest mode's power, so that no mixture magnifies rounding errors


class RandomRigs:
    """The paper's 36 antennas, and `count` rigs of other sizes, counts, distances and gaps.

    Within the domain, any antenna's field is a mixture of the fields of a dense ring, found here
    by least squares. Scattering is linear in both antennas, so the data mix in the same way.
    """

    def __init__(self, geometry: Geometry, count: int) -> None:
        if geometry.multifrequency or not geometry.mask.all() or not _shared(geometry):
            raise ValueError(
                "model.rigs needs one frequency and one dense ring that sends and receives, "
                "such as geometry=dense"
            )
        self.geometry, rng = geometry, np.random.default_rng(0)
        paper = Geometry.paper()
        own = paper.receivers * geometry.size / paper.size
        rigs = [self.rig(geometry.pixels, own, own, paper.mask)]
        small = [number % 2 == 1 for number in range(count)]
        rigs += [self._random(rng, is_small) for is_small in small]
        self.all = Rig(*map(torch.stack, zip(*rigs, strict=True)))
        self.odds = torch.tensor([ODDS[0] * count / 2, *(ODDS[1 + is_small] for is_small in small)])

    def draw(self, chi: Tensor) -> Rig:
        """For each scene (B, N, N), a rig whose domain holds it."""
        self.all = Rig(*(part.to(chi.device) for part in self.all))
        outside = (chi != 0).flatten(1)[:, None] & ~self.all.domain.flatten(1)
        chosen = torch.multinomial(self.odds.to(chi.device) * ~outside.any(2), 1)[:, 0]
        return Rig(*(part[chosen] for part in self.all))

    def _random(self, rng: Generator, small: bool) -> Rig:
        share = rng.uniform(*SMALL) if small else 1
        side, size = round(share * self.geometry.pixels), share * self.geometry.size
        span = _log_uniform(rng, 80, 270) if small and rng.random() < 0.2 else 360
        start = rng.uniform(0, 360) * (rng.random() < 0.5)

        def antennas(fewest: int, most: int) -> NDArray:
            count = round(_log_uniform(rng, fewest, most))
            return ring(count, size * _log_uniform(rng, 0.85, 8), start, span)

        sources = antennas(8 if small else 14, MOST_SOURCES)
        shared = rng.random() < 0.3
        receivers = sources if shared else antennas(max(len(sources), 16), MOST_RECEIVERS)
        gaps = (_degrees(sources)[:, None] - _degrees(receivers) + 180) % 360 - 180
        blind = rng.uniform(0, span / 6) if rng.random() < 0.3 else -1  # beside each source
        return self.rig(side, sources, receivers, abs(gaps) > blind)

    def rig(self, side: int, sources: NDArray, receivers: NDArray, measured: NDArray) -> Rig:
        """One rig, without a batch axis, on the middle `side` x `side` cells."""
        pixels = self.geometry.pixels
        inside = slice((pixels - side) // 2, (pixels + side) // 2)
        domain = torch.zeros(pixels, pixels, dtype=torch.bool)
        domain[inside, inside] = True
        axis = self.geometry.axis[inside]
        axis = np.linspace(axis[0], axis[-1], side // 3 + 2)  # over two points a wavelength

        def fields(antennas: NDArray) -> Tensor:
            x, y = antennas.T[..., None, None]
            values = hankel0(self.geometry.wavenumber, np.hypot(axis - x, axis[:, None] - y))
            return torch.from_numpy(values).flatten(1)

        dense = fields(self.geometry.receivers)
        inverse = torch.linalg.pinv(dense, rtol=RIDGE**0.5)

        def mixtures(antennas: NDArray, rows: int) -> Tensor:
            weights = (fields(antennas) @ inverse).to(torch.complex64)
            return torch.nn.functional.pad(weights, (0, 0, 0, rows - len(antennas)))

        mask = torch.zeros(MOST_SOURCES, MOST_RECEIVERS, dtype=torch.bool)
        mask[: len(sources), : len(receivers)] = torch.tensor(measured)
        angles = torch.zeros(MOST_SOURCES)
        angles[: len(sources)] = torch.tensor(_degrees(sources))
        mixed = mixtures(sources, MOST_SOURCES), mixtures(receivers, MOST_RECEIVERS)
        return Rig(*mixed, mask, angles, domain)


def _shared(geometry: Geometry) -> bool:
    return geometry.sources is not None and np.array_equal(geometry.sources, geometry.receivers)


def _degrees(antennas: NDArray) -> NDArray:
    return np.rad2deg(np.arctan2(antennas[:, 1], antennas[:, 0]))


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
