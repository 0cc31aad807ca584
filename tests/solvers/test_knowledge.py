"""Solvers heed what the user knows, and image the change from an earlier scan."""

import numpy as np
import pytest

import isp
from isp.physics.knowledge import Knowledge
from isp.scenes import disk_coverage

RING = isp.ring(16, 0.5)
RIG = isp.Geometry(0.1, 0.16, 24, RING, RING)
TANK = isp.ring(16, 0.07)
WATER = isp.Geometry(0.3, 0.08, 32, TANK, TANK, background=78 + 10j, mask=~np.eye(16, dtype=bool))
SHARE = disk_coverage(RIG, 0.03)
DATA = isp.add_noise(RIG, isp.disk_series(RIG, 0.03, 2), 10, seed=0)


def error(result, eps_r=1 + SHARE):
    return np.linalg.norm(result.eps_r - eps_r) / np.linalg.norm(eps_r)


def test_antennas_may_stand_in_the_squares_corners():
    antennas = isp.ring(16, 0.085)
    rig = RIG.replace(sources=antennas, receivers=antennas, region={"radius": 0.07})
    rig = rig.replace(mask=1 - np.eye(16))
    result = isp.reconstruct(rig, isp.add_noise(rig, isp.disk_series(rig, 0.03, 2), 30, seed=0))
    assert error(result) < 0.04 and result.trusted and not result.chi[~rig.region].any()


def test_a_physics_keeps_what_it_knows_when_the_phase_is_dropped():
    physics = isp.Physics(RIG, knowledge=Knowledge.of(RIG, bounds=(1.5, 2)))
    result = isp.reconstruct(physics, abs(isp.total_field(RIG, DATA)), "bp", phaseless=True)
    assert result.eps_r.real.min() == pytest.approx(1.5)


@pytest.mark.parametrize("method", ["auto", "bp", "csi"])
def test_known_cells_and_bounds_hold_for_every_solver(method):
    known = np.where(SHARE == 0, 1, np.nan)
    known[12, 12] = 1.7
    result = isp.reconstruct(RIG, DATA, method, known=known, bounds=(1.2, 1.9))
    free = result.eps_r[np.isnan(known)].real
    assert result.eps_r[12, 12] == pytest.approx(1.7) and not result.chi[SHARE == 0].any()
    assert free.min() > 1.199 and free.max() < 1.901


def test_a_known_outside_lowers_the_error():
    known = np.where(SHARE == 0, 1, np.nan)
    assert error(isp.reconstruct(RIG, DATA, known=known)) < 0.9 * error(isp.reconstruct(RIG, DATA))


def test_a_start_leads_gauss_newton_out_of_a_wrong_minimum():
    data = isp.add_noise(WATER, isp.disk_series(WATER, 0.022, 5.5 + 1j), 30, seed=1)
    share = disk_coverage(WATER, 0.022)
    truth, guess = ((1 - share) * WATER.background + share * fat for fat in (5.5 + 1j, 12 + 3j))
    alone, led = (isp.reconstruct(WATER, data, "gauss_newton", start=s) for s in (None, guess))
    assert error(led, truth) < 0.1 < 0.2 < error(alone, truth)


def test_a_method_that_takes_no_start_says_so():
    with pytest.raises(ValueError, match="bp takes no start"):
        isp.reconstruct(RIG, DATA, "bp", start=2)


def test_a_small_change_shows_in_the_references_own_medium():
    fine, centre = RIG.replace(pixels=48), (0.02, -0.015)
    body, spot = 1.5 * disk_coverage(fine, 0.05), 0.4 * disk_coverage(fine, 0.012, centre)
    fields = isp.simulate(fine, np.complex64([body, body + spot]), 1).e_sca_mea
    before, after = isp.add_noise(RIG, fields, 45, seed=0)
    result = isp.reconstruct(RIG, after, reference=before)
    expected = 0.4 * disk_coverage(RIG, 0.012, centre)
    assert np.linalg.norm(result.change - expected) < 0.4 * np.linalg.norm(expected)
    assert np.hypot(*np.subtract(result.peak, centre)) < 0.003 and result.trusted
    assert np.allclose(result.eps_r, result.reference.eps_r + result.change, atol=1e-5)
