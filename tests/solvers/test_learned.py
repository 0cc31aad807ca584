"""The shipped weights, alone and refined."""

import numpy as np
import pytest
import torch

import isp
from isp.metrics import score
from isp.scenes import Austria, Digits, disk_coverage, draw
from isp.solvers.learned import SHIPPED

PAPER = isp.Geometry.paper()


def measured(chi, snr=20, oversample=1):
    return isp.add_noise(PAPER, isp.simulate(PAPER, chi, oversample).e_sca_mea, snr, seed=0)


def mse(result, chi):
    return float(score(result.chi, chi)["mse"].mean())


@pytest.fixture(scope="module")
def digits():
    return torch.tensor(np.stack([draw(Digits([1.5, 3.2]), PAPER, "test", n) for n in range(4)]))


def test_the_weights_are_small_and_hold_no_pickle():
    files = [path for path in SHIPPED.parent.iterdir() if path.suffix != ".md"]
    assert {path.suffix for path in files} == {".safetensors"}
    assert sum(path.stat().st_size for path in files) < 15e6


@pytest.mark.parametrize(("snr", "oversample"), [(20, 1), (5, 1), (20, 2)])
def test_refinement_improves_on_the_network_which_improves_on_bp(digits, snr, oversample):
    data = measured(digits, snr, oversample)
    bp, network, hybrid = (isp.reconstruct(PAPER, data, m) for m in ("bp", "network", "auto"))
    assert mse(hybrid, digits) < 0.8 * mse(network, digits) < 0.1 * mse(bp, digits)
    assert hybrid.trusted.all()
    assert hybrid.noise == pytest.approx((1 + 10 ** (snr / 10)) ** -0.5, rel=0.1)


def test_an_equal_geometry_gets_the_weights_and_another_does_not(digits):
    antennas = isp.ring(36, 0.75).astype(np.float32)
    equal = isp.Geometry(0.075, 0.42, 64, antennas, antennas, amplitude=2e3j)
    data = measured(digits[0])
    ours, plain = (
        isp.reconstruct(equal, data * 2e3j, "network"),
        isp.reconstruct(PAPER, data, "network"),
    )
    assert torch.allclose(ours.chi, plain.chi, atol=1e-3)
    with pytest.raises(ValueError, match=r"pixels \(64 against 32\)"):
        isp.reconstruct(PAPER.replace(pixels=32), data, "network")


def test_an_empty_scene():
    result = isp.reconstruct(PAPER, np.zeros((36, 36)))
    assert not result.chi.any() and result.trusted


@pytest.mark.parametrize("eps_r", [1.001, 1.3, 2 + 0.5j])
def test_faint_large_and_lossy_disks_from_the_exact_series(eps_r):
    radius = 0.17 if eps_r == 1.3 else 0.06
    data = isp.add_noise(PAPER, isp.disk_series(PAPER, radius, eps_r), 25, seed=0)
    chi = (eps_r - 1) * disk_coverage(PAPER, radius)
    assert np.linalg.norm(isp.reconstruct(PAPER, data).chi - chi) < 0.2 * np.linalg.norm(chi)


def test_a_faint_part_beside_strong_ones_is_found():
    chi = draw(Austria(left=1.15, right=2.2, annulus=1.8), PAPER, "test", 0)
    found = isp.reconstruct(PAPER, measured(chi)).chi.real
    for cells in Austria.masks(PAPER).values():
        assert found[cells].mean() == pytest.approx(chi.real[cells].mean(), rel=0.2, abs=0.05)


def test_a_wide_faint_part_is_not_dropped():
    wide = disk_coverage(PAPER, 0.09, (0.06, -0.05)) > 0.5
    chi = np.float32(0.1 * wide + 1.5 * (disk_coverage(PAPER, 0.04, (-0.1, 0.1)) > 0.5))
    result = isp.reconstruct(PAPER, measured(chi), "hybrid")
    assert result.chi.real[wide].mean() == pytest.approx(0.1, rel=0.1) and result.trusted


def test_the_default_finds_a_small_strong_rod():
    data = isp.add_noise(PAPER, isp.disk_series(PAPER, 0.012, 4, (0.01, -0.02)), 20, seed=1)
    chi, result = 3 * disk_coverage(PAPER, 0.012, (0.01, -0.02)), isp.reconstruct(PAPER, data)
    assert np.linalg.norm(result.chi - chi) < 0.2 * np.linalg.norm(chi)


@pytest.mark.parametrize("method", ["network", "hybrid"])
def test_a_rod_of_water_overflows_nothing(method):
    data = isp.add_noise(PAPER, isp.disk_series(PAPER, 0.01, 80, (0.01, -0.02)), 30, seed=1)
    result = isp.reconstruct(PAPER, data, method, **{"attempts": 2} if method == "hybrid" else {})
    assert np.isfinite(result.chi).all() and not result.trusted


def test_what_it_cannot_explain_is_not_trusted(digits):
    result = isp.reconstruct(PAPER, measured(digits[0] * 12), "hybrid", attempts=2)
    assert not result.trusted and "does not explain" in result.doubts[0][0]
