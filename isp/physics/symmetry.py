"""The turns and mirrors of the square that map a geometry onto itself."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from isp.devices import sent
from isp.physics.geometry import Geometry


@dataclass(frozen=True)
class Symmetry:
    """Swap x and y if `swap`, then reverse the image axes in `flips`.

    The moved scene's antenna n sees what antenna `sources[n]` or `receivers[n]` saw before.
    """

    swap: bool
    flips: tuple[int, ...]
    sources: list[int]
    receivers: list[int]

    def image(self, values: Tensor) -> Tensor:
        """Move images (..., N, N)."""
        return (values.mT if self.swap else values).flip(self.flips)

    def restore(self, values: Tensor) -> Tensor:
        """Undo `image`."""
        values = values.flip(self.flips)
        return values.mT if self.swap else values

    def measurements(self, values: Tensor) -> Tensor:
        """Move measurements (..., S, R)."""
        sources, receivers = (sent(n, values.device) for n in (self.sources, self.receivers))
        return values[..., sources[:, None], receivers]


@lru_cache(maxsize=24)
def symmetries(geometry: Geometry) -> list[Symmetry]:
    """Those of the eight that keep antennas, mask and region; the identity comes first."""
    emitters = geometry.directions if geometry.sources is None else geometry.sources
    source_count, receiver_count = geometry.data_shape[-2:]
    found = [Symmetry(False, (), list(range(source_count)), list(range(receiver_count)))]
    for swap, flips in list(product((False, True), ((), (-1,), (-2,), (-1, -2))))[1:]:
        sources, receivers = (_origins(xy, swap, flips) for xy in (emitters, geometry.receivers))
        if sources and receivers:
            moved_mask = geometry.mask[..., sources, :][..., receivers]
            if np.array_equal(moved_mask, geometry.mask) and _keeps(geometry.region, swap, flips):
                found.append(Symmetry(swap, flips, sources, receivers))
    return found


def _keeps(region: NDArray | None, swap: bool, flips: tuple[int, ...]) -> bool:
    return region is None or np.array_equal(np.flip(region.T if swap else region, flips), region)


def _origins(points: NDArray, swap: bool, flips: tuple[int, ...]) -> list[int]:
    """For each point, the one that moves onto it; empty if some point has none."""
    signs = [-1 if axis in flips else 1 for axis in (-1, -2)]
    moved = (points[:, ::-1] if swap else points) * signs
    distance = np.linalg.norm(points[:, None] - moved, axis=-1)
    matched = distance.min(axis=1).max() < 1e-6 * np.abs(points).max()
    return distance.argmin(axis=1).tolist() if matched else []
