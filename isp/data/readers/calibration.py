"""From measured total and incident fields to a scattered field on the model's scale."""

import numpy as np
from numpy.typing import NDArray

from isp.physics.geometry import Geometry
from isp.physics.incident import incident_field


def calibrate(geometry: Geometry, e_sca: NDArray, e_inc: NDArray) -> NDArray:
    """Scale each source's row of `e_sca` (S, R) by the modelled over the measured incident field.

    The ratio is taken at the receiver opposite the source, as real antennas are directive.
    """
    receivers = geometry.receivers
    ahead = geometry.directions if geometry.sources is None else -geometry.sources
    alignment = ahead @ (receivers / np.linalg.norm(receivers, axis=1, keepdims=True)).T
    opposite = np.where(geometry.mask, alignment, -np.inf).argmax(axis=1)
    model = np.array([incident_field(geometry, n, *receivers[r]) for n, r in enumerate(opposite)])
    used = geometry.mask.any(axis=1)
    measured = e_inc[np.arange(len(ahead)), opposite]
    if (bad := np.flatnonzero(used & ((measured == 0) | ~np.isfinite(model)))).size:
        raise ValueError(
            f"cannot calibrate source {bad[0] + 1} at {geometry.frequencies[0] / 1e9:g} GHz: its "
            f"incident field is zero or singular at receiver {opposite[bad[0]] + 1} (from 1)"
        )
    factor = np.where(used, model, 0) / np.where(used, measured, 1)
    return e_sca * factor[:, None]
