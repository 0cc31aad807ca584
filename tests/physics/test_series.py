"""The exact series, against laws that it does not use."""

import numpy as np
import pytest
from scipy.special import hankel1

import isp

K, FAR = 2 * np.pi, 1e6
ANGLES = np.deg2rad(np.arange(0, 360, 5))


def amplitude(polarisation, radius, eps_r):
    """T(angle), where a plane wave along +x scatters T H0(k r) far away."""
    receivers = isp.ring(len(ANGLES), FAR)
    geometry = isp.Geometry(1, 2, 8, None, receivers, plane_waves=[0], polarisation=polarisation)
    return isp.disk_series(geometry, radius, eps_r)[0] / hankel1(0, K * FAR)


@pytest.mark.parametrize("polarisation", ["TM", "TE"])
def test_only_a_lossy_disk_absorbs(polarisation):
    def absorbed(eps_r):  # by the optical theorem
        pattern = amplitude(polarisation, 0.6, eps_r)
        return 1 + np.mean(abs(pattern) ** 2) / pattern[0].real

    assert abs(absorbed(4)) < 1e-4
    assert 0 < absorbed(isp.METAL) < 0.01
    assert 0.2 < absorbed(4 + 1j) < 0.8


@pytest.mark.parametrize("eps_r", [5, 3 + 2j])
def test_a_thin_disk_is_a_monopole_in_tm_and_a_dipole_in_te(eps_r):
    radius = 1e-3
    scale = 0.25j * np.pi * (K * radius) ** 2 * (eps_r - 1)
    assert amplitude("TM", radius, eps_r) / scale == pytest.approx(1, abs=2e-3)
    dipole = 2 / (eps_r + 1) * np.cos(ANGLES)
    assert amplitude("TE", radius, eps_r) / scale == pytest.approx(dipole, abs=1e-3)


def test_the_field_vanishes_on_a_conductor():
    geometry = isp.Geometry(1, 0.5, 8, isp.ring(3, 2), isp.ring(10, 0.4001))
    scattered = isp.disk_series(geometry, 0.4, isp.METAL)
    assert abs(isp.total_field(geometry, scattered)).max() < 0.005 * abs(scattered).max()
