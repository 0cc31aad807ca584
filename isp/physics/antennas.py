"""The fields of many antennas in the domain, from those of a few.

As a function of its antenna's position, the field in a cell is an outgoing wave. By Graf's addition
theorem (DLMF 10.23.7) it has only about 2 k a harmonics in angle, where a is the domain's half
diagonal. So that many stand-ins on a ring give the field of any antenna beyond the ring: the proxy
surface of Martinsson and Rokhlin, J. Computational Physics 205, 1 (2005).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from isp import devices
from isp.physics.geometry import Geometry, ring
from isp.physics.tm import TM, TRAPEZOID_CORRECTION

CLEARANCE = 1.25  # the ring's least radius over a: nearer, it needs many more stand-ins
MOST_FADING = 100  # of a wave across the domain: the weakest data then keep three digits
SAME_IMAGE = 13  # decimals, in sides of the domain, to which two mirrored antennas must agree


@dataclass(frozen=True, eq=False)
class Antennas:
    """The fields of K antennas, as `weights` (K, Q) times Q `basis` fields (C Q, N, N).

    Without weights, the basis fields are the antennas' own.
    """

    basis: Tensor
    weights: Tensor | None = None

    def mix(self, values: Tensor) -> Tensor:
        """Anything that is linear in a field, from the basis to the antennas: (..., Q, n)."""
        return values if self.weights is None else self.weights @ values

    def images(self, values: Tensor) -> Tensor:
        """`mix`, from images (C Q, n, n) to (C K, n, n)."""
        if self.weights is None:
            return values
        size = len(self.weights) * values.nbytes / self.weights.shape[1]
        devices.fits(f"the fields of {len(self.weights):,} antennas", size, values.device)
        return self.mix(values.reshape(self.weights.shape[1], -1)).view(-1, *values.shape[1:])

    @cached_property
    @torch.inference_mode(False)  # what is kept must stay usable under autograd
    def fields(self) -> Tensor:
        """(C K, N, N)."""
        return self.images(self.basis)

    @property
    def nbytes(self) -> int:
        """Of what it holds so far."""
        return sum({id(t): t.nbytes for t in vars(self).values() if t is not None}.values())


def stand_ins(geometry: Geometry, positions: NDArray, eps: float) -> tuple[NDArray, NDArray | None]:
    """The fewest line antennas (Q, 2) that give those at `positions` to `eps`, and the weights.

    Antennas that are too near the domain stand for themselves.
    """
    k, distance = geometry.wavenumber, np.hypot(*positions.T)
    far = distance >= CLEARANCE * geometry.size / 2**0.5
    if not far.any():
        return positions, None
    radius, near = distance[far].min(), positions[~far]
    count = _count(geometry, radius, eps)
    if count >= far.sum() or _fades(geometry):
        return positions, None
    angles = np.arctan2(positions[far, 1], positions[far, 0])
    weights = np.zeros((len(positions), count + len(near)), complex)
    weights[far, :count] = _interpolation(angles, _decay(k * radius, k * distance[far], count // 2))
    weights[~far, count:] = np.eye(len(near))
    return np.concatenate([ring(count, radius), near]), weights


def stand_in_waves(geometry: Geometry, eps: float) -> tuple[NDArray, NDArray | None]:
    """Likewise for the geometry's plane waves, whose directions (Q,) are in degrees."""
    assert geometry.plane_waves is not None
    count = _count(geometry, np.inf, eps)
    if count >= len(geometry.plane_waves) or _fades(geometry):
        return geometry.plane_waves, None
    weights = _interpolation(np.deg2rad(geometry.plane_waves), np.ones((1, count // 2)))
    return np.arange(count) * 360 / count, weights


def line_fields(geometry: Geometry, kind: TM, positions: NDArray) -> Iterator[tuple[int, NDArray]]:
    """Each antenna's index and the field (C, N, N) of its H0(k r).

    Antennas that are mirror images in the square share their Hankel functions, which are the cost.
    """
    # An antenna may stand in a cell outside the region, which then has about its mean field.
    axis, nearest = geometry.axis, geometry.cell_size * np.exp(-TRAPEZOID_CORRECTION)
    folded, alike = np.sort(abs(positions)), defaultdict(list)
    for index, place in enumerate((folded / geometry.size).round(SAME_IMAGE).tolist()):
        alike[tuple(place)].append(index)
    for indices in alike.values():
        less, more = folded[indices[0]]
        radial = kind.radial(np.hypot(axis - more, axis[:, None] - less).clip(nearest))
        for index in indices:
            x, y = positions[index]
            image = radial if abs(x) >= abs(y) else radial.T
            image = image[:: -1 if y < 0 else 1, :: -1 if x < 0 else 1]
            yield index, kind.line(axis - x, axis[:, None] - y, image)


def wave_fields(geometry: Geometry, kind: TM, degrees: NDArray) -> Iterator[tuple[int, NDArray]]:
    """Likewise for plane waves of unit amplitude."""
    for index, angle in enumerate(np.deg2rad(degrees)):
        direction = np.array([np.cos(angle), np.sin(angle)])
        along_x, along_y = np.exp(1j * geometry.wavenumber * np.outer(direction, geometry.axis))
        yield index, kind.plane(direction)[:, None, None] * np.outer(along_y, along_x)


def _fades(geometry: Geometry) -> bool:
    """Whether loss leaves some fields so weak that the rounding of a mixture would swamp them."""
    return bool(geometry.wavenumber.imag * geometry.size > np.log(MOST_FADING))


def _count(geometry: Geometry, radius: float, eps: float) -> int:
    """Of stand-ins on a ring: two for each order n at which J_n(k a) H_n(k radius) exceeds `eps`.

    By Debye's expansion (DLMF 10.19.3), J_n(x) falls and H_n(x) grows by arccosh(n / x) nepers an
    order. The count is a multiple of 4, so that the ring has the square's symmetries.
    """
    ka, nepers = geometry.wavenumber * geometry.size / 2**0.5, -np.log(eps)
    orders = np.arange(1, 2 * abs(ka) + 2 * nepers / np.log(CLEARANCE))
    outer = orders / radius / geometry.wavenumber
    fall = np.cumsum(np.arccosh(orders / ka).real - np.arccosh(outer).real)
    return 4 * ceil((np.count_nonzero(fall < nepers) + 2) / 2)


def _decay(inner: complex, outer: NDArray, orders: int) -> NDArray:
    """H_n(outer) / H_n(inner), (K, orders), by a recurrence of ratios, which cannot overflow."""
    x = np.append(outer, inner)
    steps = [special.hankel1e(0, x)]
    steps.append(special.hankel1e(1, x) / steps[0])
    for n in range(1, orders - 1):
        steps.append(2 * n / x - 1 / steps[n])
    ratios = np.stack(steps, 1)
    return np.cumprod(ratios[:-1] / ratios[-1], 1) * np.exp(1j * (outer - inner))[:, None]


def _interpolation(angles: NDArray, gains: NDArray) -> NDArray:
    """Weights (K, 2 M) from equal steps to `angles`, with `gains` (K, M) on the harmonics +-n."""
    turns = np.vander(np.exp(1j * angles), gains.shape[1], increasing=True)
    harmonics = [gains * turns, np.zeros((len(angles), 1)), (gains * turns.conj())[:, :0:-1]]
    return np.fft.fft(np.concatenate(harmonics, 1), norm="forward")
