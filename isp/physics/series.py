"""The exact field of a homogeneous disk, as a series of cylindrical harmonics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import h1vp, hankel1, jv, jve, jvp

from isp import checks
from isp.physics.geometry import Geometry
from isp.physics.media import at_frequencies


def disk_series(
    geometry: Geometry, radius: float, eps_r: Any, centre: tuple[float, float] = (0.0, 0.0)
) -> NDArray:
    """E_sca_mea, (S, R) or (F, S, R), of a disk; `radius` and `centre` (x, y) in metres.

    An incident sum_n a_n J_n(k r) exp(i n phi) scatters sum_n a_n t_n H_n(k r) exp(i n phi),
    where t_n follows from the continuity of E_z and dE_z/dr at the rim, or in TE of H_z and
    dH_z/dr / eps_r. `eps_r` is a number, a value for each frequency, a `Debye` model or `METAL`.
    """
    checks.positive("radius", radius)
    values = at_frequencies("eps_r", eps_r, geometry.frequencies)
    if geometry.multifrequency:
        pairs = zip(geometry.per_frequency, values, strict=True)
        return np.stack([disk_series(single, radius, value, centre) for single, value in pairs])
    k, m = geometry.wavenumber, np.sqrt(values[0] / geometry.eps_background)
    x = k * radius
    order = int(abs(x) + 4 * abs(x) ** (1 / 3) + 15)
    n = np.arange(-order, order + 1)
    # Scaled by exp(-|Im m x|), which cancels, so that a conductor does not overflow.
    inside, slope = jve(n, m * x), (jve(n - 1, m * x) - jve(n + 1, m * x)) / 2
    slope *= m if geometry.polarisation == "TM" else 1 / m
    t = (slope * jv(n, x) - inside * jvp(n, x)) / (inside * h1vp(n, x) - slope * hankel1(n, x))

    def outgoing(antennas: NDArray, sign: int) -> NDArray:
        z = ((antennas - centre) @ [1, 1j])[:, None]
        if np.abs(z).min() <= radius:
            raise ValueError("an antenna is inside the disk")
        return hankel1(n, k * np.abs(z)) * np.exp(sign * 1j * n * np.angle(z))

    if geometry.sources is not None:
        a = 0.25j * outgoing(geometry.sources, -1)
    else:
        angle = np.angle(geometry.directions @ [1, 1j])[:, None]
        at_centre = np.exp(1j * k * geometry.directions @ centre)[:, None]
        a = at_centre * np.exp(1j * n * (np.pi / 2 - angle))
    return geometry.amplitude * (a * t) @ outgoing(geometry.receivers, 1).T * geometry.mask
