"""The field of the sources in the empty background."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special

from isp.physics.arrays import Array, as_complex, check_shape, like
from isp.physics.geometry import SAME_PLACE, Geometry


def hankel0(k: complex, distance: NDArray) -> NDArray:
    """H0(k r), of the first kind. For real k, J0 + i Y0 is ten times faster."""
    if k.imag == 0:
        return special.j0(k.real * distance) + 1j * special.y0(k.real * distance)
    return special.hankel1(0, k * distance)


def hankel1(k: complex, distance: NDArray) -> NDArray:
    """H1(k r), likewise."""
    if k.imag == 0:
        return special.j1(k.real * distance) + 1j * special.y1(k.real * distance)
    return special.hankel1(1, k * distance)


def _at_receivers(geometry: Geometry, source: int) -> NDArray:
    """E_inc (R,) of one source at one frequency."""
    k, (x, y) = geometry.wavenumber, geometry.receivers.T
    if geometry.sources is None:
        along_x, along_y = geometry.directions[source]
        return geometry.amplitude * np.exp(1j * k * (along_x * x + along_y * y))
    at_x, at_y = geometry.sources[source]
    distance = np.hypot(x - at_x, y - at_y).clip(SAME_PLACE * geometry.size)
    return 0.25j * geometry.amplitude * hankel0(k, distance)


def direct_field(geometry: Geometry) -> NDArray:
    """E_inc at the receivers, (F, S, R); NaN where an antenna listens to itself."""
    sources = range(geometry.data_shape[-2])
    each = [[_at_receivers(g, s) for s in sources] for g in geometry.per_frequency]
    return np.where(geometry.self_terms, np.nan, each)


def total_field(geometry: Geometry, e_sca_mea: Array) -> Array:
    """E_tot at the receivers, from scattered fields (..., [F,] S, R). A phaseless rig records its
    magnitude. It is zero at self terms, where it has no value, and outside the mask."""
    scattered = as_complex("e_sca_mea", e_sca_mea)
    check_shape("e_sca_mea", scattered, geometry.data_shape)
    direct = torch.from_numpy(direct_field(geometry).reshape(geometry.data_shape)).to(scattered)
    measured = torch.tensor(geometry.mask & ~geometry.self_terms, device=scattered.device)
    return like(torch.where(measured, direct + scattered, 0), e_sca_mea)
