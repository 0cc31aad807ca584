"""From measured total and incident fields to a scattered field on the model's scale."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import hankel1

from isp.physics.geometry import Geometry


def calibrate(geometry: Geometry, e_sca: NDArray, e_inc: NDArray) -> NDArray:
    """Scale each source's row of `e_sca` (S, R) by the modelled over the measured incident field.

    The ratio is taken at the receiver opposite the source, as real antennas are directive.
    """
    receivers, k = geometry.receivers, geometry.wavenumber
    ahead = geometry.directions if geometry.sources is None else -geometry.sources
    alignment = ahead @ (receivers / np.linalg.norm(receivers, axis=1, keepdims=True)).T
    opposite = np.where(geometry.mask, alignment, -np.inf).argmax(axis=1)
    if geometry.sources is None:
        model = np.exp(1j * k * np.sum(ahead * receivers[opposite], axis=1))
    else:
        distance = np.linalg.norm(receivers[opposite] - geometry.sources, axis=1)
        model = 0.25j * hankel1(0, k * distance)
    used = geometry.mask.any(axis=1)
    measured = e_inc[np.arange(len(ahead)), opposite]
    if (bad := np.flatnonzero(used & ((measured == 0) | ~np.isfinite(model)))).size:
        raise ValueError(
            f"cannot calibrate source {bad[0] + 1} at {geometry.frequencies[0] / 1e9:g} GHz: its "
            f"incident field is zero or singular at receiver {opposite[bad[0]] + 1} (from 1)"
        )
    factor = np.where(used, geometry.amplitude * model, 0) / np.where(used, measured, 1)
    return e_sca * factor[:, None]
