"""The default solver is right, or says that it may not be and why."""

import re

import numpy as np
import pytest
import torch

import isp
from experiments.accuracy import ordinary, problems
from isp.scenes import disk_coverage
from isp.solvers import Solution, faults, trust
from isp.solvers.base import Problem

RING, ARC = isp.ring(16, 0.5), isp.ring(16, 0.5, span=90)
RIG = isp.Geometry(0.1, 0.2, 32, RING, RING)
BAND = RIG.replace(wavelength=[0.15, 0.1, 0.075])
TANK = isp.ring(16, 0.07)
WATER = isp.Geometry(0.3, 0.08, 32, TANK, TANK, background=78 + 10j, mask=~np.eye(16, dtype=bool))


def disk(geometry, radius, eps_r, centre=(0.01, -0.005), snr=30):
    """Data from the exact series, and the true eps_r."""
    data = isp.add_noise(geometry, isp.disk_series(geometry, radius, eps_r, centre), snr, seed=1)
    share = disk_coverage(geometry, radius, centre)
    return data, geometry.background * (1 - share) + eps_r * share


def error(result, eps_r):
    background = result.geometry.background
    return np.linalg.norm(result.eps_r - eps_r) / np.linalg.norm(eps_r - background)


def test_a_seeded_sample_of_ordinary_problems():
    """One of each kind."""
    found = [ordinary.outcome(problems.generated(seed)) for seed in range(16, 24)]
    assert all(one["error"] <= problems.RIGHT and one["trusted"] for one in found)
    total = {name: sum(one[name] for one in found) for name in ("cells", "within", "std", "miss")}
    assert 0.85 <= total["within"] / total["cells"] <= 0.99
    assert total["std"] <= 2 * total["miss"]


@pytest.mark.parametrize("seed", [148, 274, 738], ids=["hollow indicator", "hopping", "ranking"])
def test_generated_problems_that_need_each_part_of_the_search(seed):
    case = problems.generated(seed)
    result = isp.reconstruct(case.geometry, case.e_sca_mea)
    assert problems.contrast_error(result.chi, case) <= problems.RIGHT


def test_fat_in_water_is_right_by_default_and_doubted_from_one_start():
    data, truth = disk(WATER, 0.022, 5.5 + 1j)
    plain, default = (isp.reconstruct(WATER, data, method) for method in ("gauss_newton", "auto"))
    assert error(plain, truth) > 0.5 and not plain.trusted
    assert error(default, truth) < 0.25 and default.trusted


def test_a_lossy_disk_is_not_taken_for_metal():
    data, truth = disk(RIG, 0.03, 4 + 2j, (0.01, -0.02))
    result = isp.reconstruct(RIG, data)
    assert error(result, truth) < 0.2 and result.trusted


@pytest.mark.parametrize(
    ("geometry", "scene", "factor", "cause"),
    [
        (RIG, (0.01, 70), 1, "may be far higher"),
        (RIG.replace(sources=ARC, receivers=ARC), (0.03, 2), 1, "coverage"),
        (RIG, (0.03, 2, (0.09, 0)), 1, "edge of the domain"),
        (RIG, (0.03, 2, (0.078, 0.02)), 1, "edge of the domain"),
        (RIG, (0.015, 2, (0.13, 0)), 1, "outside the domain"),
        (BAND, (0.03, 2), np.array([-1, 1, 1])[:, None, None], "by -?1(79|80) degrees"),
        (BAND, (0.03, 2), 0.5, r"as 0\.[45]\d? times .* by -?\d degrees: check the calibration"),
        (BAND, (0.025, 4), 0.5j, r"as 0\.[45]\d? times .* by (8|9)\d degrees: check the calib"),
    ],
    ids=[
        "resonant rod",
        "arc",
        "across the edge",
        "just across",
        "outside",
        "one sign",
        "half",
        "half, and turned",
    ],
)
def test_a_doubt_names_its_cause(geometry, scene, factor, cause):
    (doubts,) = isp.reconstruct(geometry, factor * disk(geometry, *scene)[0]).doubts
    assert re.search(cause, " ".join(doubts))
    assert not re.search("metal|time convention", " ".join(doubts))


@pytest.mark.parametrize("wavelength", [0.1, [0.1, 0.098]])
def test_resonant_rods_are_doubted_in_pairs_and_in_a_narrow_band(wavelength):
    geometry = RIG.replace(wavelength=wavelength)
    fine = geometry.replace(pixels=96)
    chi = 69 * (disk_coverage(fine, 0.01, (-0.05, 0)) + disk_coverage(fine, 0.01, (0.04, 0.04)))
    data = isp.add_noise(geometry, isp.simulate(fine, np.complex64(chi), 1).e_sca_mea, 30, seed=0)
    assert "may be far higher" in " ".join(isp.reconstruct(geometry, data).doubts[0])


def test_three_antennas_give_an_image_that_fits_and_is_doubted():
    few = RIG.replace(sources=isp.ring(3, 0.5), receivers=isp.ring(3, 0.5))
    result = isp.reconstruct(few, disk(few, 0.03, 2)[0])
    assert result.misfit < 0.2 and "coverage" in " ".join(result.doubts[0])


def test_a_frequency_of_zeros_is_refused():
    with pytest.raises(ValueError, match="at 3 GHz are all zero"):
        isp.reconstruct(BAND, disk(BAND, 0.03, 2)[0] * np.array([1, 0, 1])[:, None, None])


def test_half_the_antennas_dead_are_named_and_doubted():
    data, _ = disk(RIG, 0.03, 2)
    data[:8] = 0
    result = isp.reconstruct(RIG, data)
    assert np.array_equal(result.left_out, data == 0) and "50% of the" in result.doubts[0][0]
    assert not isp.reconstruct(RIG, data * np.eye(16)).trusted


def test_the_nearest_antennas_in_a_lossy_medium_are_no_outliers():
    ring = isp.ring(16, 0.09)
    geometry = isp.Geometry(0.3, 0.12, 32, ring, ring, background=40 + 30j)
    result = isp.reconstruct(geometry, disk(geometry, 0.012, 25 + 15j, (0.035, 0.035), 50)[0])
    assert not result.left_out.any() and result.misfit < 0.1


def test_a_small_weak_rod_is_trusted():
    assert isp.reconstruct(RIG, disk(RIG, 0.01, 3)[0]).trusted


def test_small_errors_of_gain_are_no_outliers_and_large_ones_are_named():
    data, phases = disk(RIG, 0.03, 1.5)[0], np.random.default_rng(0).standard_normal(16)
    pairs = np.add.outer(phases, phases)
    small, large = (isp.reconstruct(RIG, data * np.exp(1j * size * pairs)) for size in (0.15, 0.5))
    assert small.trusted and not small.left_out.any()
    assert "calibrate the antennas" in large.doubts[0][0]


def test_any_solvers_image_is_doubted_if_another_fits_better():
    data, _ = disk(WATER, 0.022, 5.5 + 1j)
    false_core = torch.tensor(isp.reconstruct(WATER, data, "gauss_newton").chi).cfloat()
    result = isp.reconstruct(WATER, data, lambda *_: Solution(false_core[None]))
    assert result.misfit < 0.1 and "another image" in result.doubts[0][0]


def test_a_map_that_cannot_be_simulated_is_doubted_and_raises_nothing():
    huge = torch.full((1, 32, 32), 1e30)
    result = isp.reconstruct(RIG, disk(RIG, 0.03, 2)[0], lambda *_: Solution(huge))
    assert not result.trusted and "trusted    no" in repr(result) and result.plot()


@pytest.mark.parametrize(
    ("fault", "words"),
    [("spikes", "3 spikes"), ("silent", "source 5 and receiver 5"), ("noisy", "receiver 9")],
)
def test_outliers_are_left_out_and_reported(fault, words):
    data, truth = disk(RIG, 0.03, 3)
    bad, size = np.zeros(data.shape, bool), abs(data).mean()
    if fault == "spikes":
        bad[[1, 4, 12], [7, 2, 3]] = True
        data[bad] = size * np.array([1e4, 3, -2j])
    elif fault == "silent":
        bad[5] = bad[:, 5] = True
        data[bad] = 0
    else:
        bad[:, 9] = True
        data[bad] = size * np.exp(1j * np.arange(16) ** 2)
    result = isp.reconstruct(RIG, data)
    assert np.array_equal(result.left_out, bad) and result.outliers == [words]
    assert error(result, truth) < 0.2 and result.trusted and result.misfit < 0.04
    assert f"left out   {words}" in repr(result) and words in result.plot().get_suptitle()


def test_the_forward_peak_of_a_large_weak_disk_is_no_outlier():
    geometry = isp.Geometry(0.04, 0.2, 48, isp.ring(36, 0.5), isp.ring(36, 0.5))
    assert not isp.reconstruct(geometry, disk(geometry, 0.08, 1.03)[0]).left_out.any()


def test_the_uncertainty_grows_with_the_noise_and_with_a_gap_in_the_ring():
    half = isp.ring(16, 0.5, span=150)
    cases = [(RIG, 40), (RIG, 5), (RIG.replace(sources=half, receivers=half), 40)]
    results = [isp.reconstruct(g, disk(g, 0.03, 1.5, snr=snr)[0]) for g, snr in cases]
    inside = disk_coverage(RIG, 0.03, (0.01, -0.005)) == 1
    clear, noisy, gap = (result.std[inside].mean() for result in results)
    assert noisy > 1.1 * clear and gap > 1.5 * clear
    assert np.array_equal(results[0].plot().axes[2].images[0].get_array(), results[0].std)


def test_an_inclusion_keeps_its_contrast():
    """A tumour of 55+20i in fat, at 54 dB."""
    antennas = isp.ring(16, 0.085)
    tank = WATER.replace(
        wavelength=0.23, size=0.115, sources=antennas, receivers=antennas, background=25 + 15j
    ).replace(pixels=40)
    fine = tank.replace(pixels=80)
    fat, tumour = disk_coverage(fine, 0.045), disk_coverage(fine, 0.009, (-0.018, 0.015))
    chi = ((10 + 2j - tank.background) * fat + (45 + 18j) * tumour) / tank.background
    data = isp.add_noise(tank, isp.simulate(fine, np.complex64(chi), 1).e_sca_mea, 54, seed=0)
    result = isp.reconstruct(tank, data)
    core = disk_coverage(tank, 0.009, (-0.018, 0.015)) == 1
    assert result.eps_r[core].real.mean() == pytest.approx(55, rel=0.12) and result.misfit < 0.015


def test_the_free_factors_jacobian_has_its_adjoint():
    data = torch.tensor(disk(RIG, 0.03, 2)[0])
    (scene,) = Problem.of(isp.Physics(RIG), data[None], None).scenes()
    physics = isp.Physics(scene.physics, detector=faults.FreeFactor({0.1: 0.5j * data}))
    chi = torch.tensor(disk_coverage(RIG, 0.03) + 0j)
    jacobian, other = physics.linearise(physics.solve(chi)), torch.randn_like(data)
    forward = torch.vdot(other.flatten(), jacobian(chi).flatten())
    torch.testing.assert_close(
        forward, torch.vdot(jacobian.adjoint(other).flatten(), chi.flatten())
    )


def test_trusted_seeks_no_cause_for_a_hopeless_fit_and_no_scene_is_judged_twice(monkeypatch):
    judged, doubts = [], trust.doubts
    monkeypatch.setattr(trust, "doubts", lambda *given: judged.append(given[1]) or doubts(*given))
    data, eps_r = disk(RIG, 0.03, 1.5)
    maps = torch.tensor(np.stack([0.2 * (eps_r - 1), eps_r - 1]))
    result = isp.reconstruct(RIG, np.stack([data, data]), lambda *_: Solution(maps))
    assert result.trusted.tolist() == [False, True] and len(judged) == 1
    assert "does not explain the data" in result.doubts[0][0] and not result.doubts[1]
    assert len(judged) == 2


def test_a_stated_misfit_that_is_hopeless_is_a_doubt_too():
    data, eps_r = disk(RIG, 0.03, 1.5)
    stated = Solution(torch.tensor(eps_r - 1)[None], misfit=torch.full((1, 1), 0.5))
    result = isp.reconstruct(RIG, data, lambda *_: stated)
    assert not result.trusted and "its misfit is 50.0%" in result.doubts[0][0]
