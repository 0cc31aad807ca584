"""The exact field of a homogeneous disk, as a series of cylindrical harmonics."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import h1vp, hankel1, jv, jvp

from isp import checks
from isp.physics.geometry import Geometry


def disk_series(
    geometry: Geometry, radius: float, eps_r: complex, centre: tuple[float, float] = (0.0, 0.0)
) -> NDArray:
    """E_sca_mea, (S, R) or (F, S, R), of a disk; `radius` and `centre` (x, y) in metres.

    An incident sum_n a_n J_n(k r) exp(i n phi) scatters sum_n a_n t_n H_n(k r) exp(i n phi),
    where t_n follows from the continuity of E and dE/dr at the rim.
    """
    checks.positive("radius", radius)
    if geometry.multifrequency:
        return np.stack([disk_series(g, radius, eps_r, centre) for g in geometry.per_frequency])
    k, m = geometry.wavenumber, np.sqrt(complex(eps_r) / geometry.eps_background)
    x = k * radius
    order = int(abs(x) + 4 * abs(x) ** (1 / 3) + 15)
    n = np.arange(-order, order + 1)
    inside, slope = jv(n, m * x), m * jvp(n, m * x)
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
