"""The default solver finds metal and dispersion where they are, and nowhere else."""

import numpy as np
import pytest

import isp
from isp.scenes import disk_coverage

RING = isp.ring(16, 0.5)
RIG = isp.Geometry(0.1, 0.2, 32, RING, RING)
BAND = RIG.replace(wavelength=[0.15, 0.1, 0.075], size=0.12, pixels=20)
CENTRE = (0.01, -0.005)


def disk(geometry, law, radius=0.03, snr=30):
    """From the exact series, with eps_r = law(frequency)."""
    each = [
        isp.disk_series(g, radius, law(g.frequencies[0]), CENTRE) for g in geometry.per_frequency
    ]
    return isp.add_noise(geometry, np.stack(each).reshape(geometry.data_shape), snr, seed=0)


def inside(geometry, radius=0.03, centre=CENTRE):
    return disk_coverage(geometry, radius, centre) == 1


def test_a_metal_disk_is_marked_fitted_and_trusted():
    result = isp.reconstruct(RIG, disk(RIG, lambda _: 1 + 3000j))
    assert result.metal[inside(RIG, 0.028)].all() and result.trusted and result.misfit < 0.06
    assert not result.metal[disk_coverage(RIG, 0.033, CENTRE) == 0].any()
    assert np.allclose(result.eps_r[result.metal], isp.METAL) and "metal " in repr(result)


def test_a_metal_rod_beside_a_dielectric_one_gives_both():
    fine, left, right = RIG.replace(pixels=64), (-0.035, 0.01), (0.035, -0.01)
    chi = isp.METAL * (disk_coverage(fine, 0.018, left) > 0.5) + disk_coverage(fine, 0.025, right)
    data = isp.add_noise(RIG, isp.simulate(fine, np.complex64(chi), 1).e_sca_mea, 30, seed=0)
    result = isp.reconstruct(RIG, data)
    assert result.metal[inside(RIG, 0.017, left)].all() and not result.metal[:, 16:].any()
    assert result.eps_r[inside(RIG, 0.025, right)].mean() == pytest.approx(2, abs=0.15)
    assert result.trusted


@pytest.mark.parametrize(
    "law", [lambda f: 2 + 3e9j / f, isp.Debye(2, 4, 50e-12, 0)], ids=["conductor", "Debye"]
)
def test_an_objects_dispersion_is_fitted_in_air(law):
    result = isp.reconstruct(BAND, disk(BAND, law))
    expected = [law(frequency) for frequency in BAND.frequencies]
    assert result.spectrum[:, inside(BAND)].mean(1) == pytest.approx(expected, rel=0.06)
    assert result.trusted and result.misfit < 0.04 and not result.metal.any()


def test_a_cables_delay_is_not_taken_for_dispersion():
    data = disk(BAND, lambda _: 2) * np.exp(1j * np.array([0.4, 0.6, 0.8]))[:, None, None]
    assert "check the calibration" in isp.reconstruct(BAND, data).doubts[0][0]


def test_five_frequencies_beat_one_in_a_dispersive_liquid():
    antennas, liquid = isp.ring(12, 0.07), isp.Debye(6, 20, 60e-12, 0.2)
    tissue = isp.Debye(3, 9, 13e-12, 0.15)
    wavelengths = 0.3 / np.linspace(0.9, 1.7, 5)
    five = isp.Geometry(
        wavelengths, 0.09, 20, antennas, antennas, mask=1 - np.eye(12), background=liquid
    )
    data, share = disk(five, tissue, 0.025, snr=15), disk_coverage(five, 0.025, CENTRE)
    truth = five.eps_background * (1 - share) + tissue(five.frequencies[2]) * share
    results = isp.reconstruct(five, data), isp.reconstruct(five.at([2]), data[2:3])
    all_five, one = (np.linalg.norm(r.eps_r - truth) / np.linalg.norm(truth) for r in results)
    assert all_five < min(0.06, 0.8 * one) and results[0].trusted
