import re

import numpy as np
import pytest
import torch

import isp
from isp.metrics import score
from isp.scenes import Digits, disk_coverage, draw

RIG = isp.Geometry(1.0, 2.0, 24, isp.ring(12, 3.0, start=5), isp.ring(40, 3.5))
TWO = RIG.replace(wavelength=[1.0, 2.0])
DISK = {"radius": 0.4, "centre": (0.3, -0.2)}
ITERATIVE = ["bim", "csi", "mrcsi", "som", "gauss_newton"]


def measured(geometry, eps_r, snr=30):
    """From the exact series, which shares no code with the solvers."""
    return isp.add_noise(geometry, isp.disk_series(geometry, eps_r=eps_r, **DISK), snr, seed=0)


def error(result, eps_r):
    """Relative to the contrast, so that finding nothing is an error of 1."""
    geometry = result.geometry
    chi = (eps_r / geometry.background - 1) * disk_coverage(geometry, **DISK)
    return np.linalg.norm(result.chi - chi) / np.linalg.norm(chi)


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_lossy_disk(method):
    result = isp.reconstruct(RIG, measured(RIG, 1.6 + 0.2j), method)
    assert error(result, 1.6 + 0.2j) < 0.3
    assert result.eps_r[disk_coverage(RIG, **DISK) == 1].mean() == pytest.approx(
        1.6 + 0.2j, abs=0.07
    )
    assert result.misfit < 0.08 and result.trusted
    assert result.history[0][-1] < result.history[0][0]


def test_born_finds_a_weak_disk_and_reports_a_strong_one():
    assert error(isp.reconstruct(RIG, measured(RIG, 1.05), "born"), 1.05) < 0.3
    assert not isp.reconstruct(RIG, measured(RIG, 3), "born").trusted


@pytest.mark.parametrize("method", ["csi", "som", "auto"])
@pytest.mark.parametrize(
    ("changes", "eps_r"),
    [
        ({"sources": None, "plane_waves": np.arange(0, 360, 45)}, 2),
        ({"wavelength": [1.0, 2.5]}, 2.5),
        ({"mask": (np.arange(40) - np.arange(12)[:, None] * 3) % 40 > 12}, 1.8),
        ({"background": 20 + 2j, "wavelength": 4.5}, 30 + 6j),
        ({"background": 20 + 2j, "wavelength": 4.5}, 12 + 0.5j),
    ],
)
def test_set_ups(method, changes, eps_r):
    geometry = RIG.replace(**changes)
    data = np.where(geometry.mask, measured(geometry, eps_r), np.nan)
    assert error(isp.reconstruct(geometry, data, method), eps_r) < 0.35


@pytest.mark.parametrize("method", ["bp", "born", *ITERATIVE])
def test_scale_and_units_do_not_matter(method):
    data = measured(RIG, 1.5)
    options = {"iterations": 10} if method in ITERATIVE else {}
    plain = isp.reconstruct(RIG, data, method, **options).chi
    for length, amplitude in [(1e-3, 1e-20j), (1e3, 1e20)]:
        scaled = isp.Geometry(
            length,
            2 * length,
            24,
            RIG.sources * length,
            RIG.receivers * length,
            amplitude=amplitude,
        )
        chi = isp.reconstruct(scaled, data * amplitude, method, **options).chi
        assert np.linalg.norm(chi - plain) < 0.02 * np.linalg.norm(plain)


def test_a_very_weak_target_is_found_as_well():
    assert error(isp.reconstruct(RIG, measured(RIG, 1.0001)), 1.0001) < 0.2


@pytest.mark.parametrize("method", ["bp", "born", *ITERATIVE])
def test_an_empty_scene_beside_another_with_one_source_on_an_odd_grid(method):
    geometry = RIG.replace(sources=[[3.0, 0.0]], pixels=15)
    data = torch.tensor(np.stack([np.zeros((1, 40)), measured(geometry, 1.3)])).cfloat()
    result = isp.reconstruct(geometry, data, method)
    assert result.chi.shape == (2, 15, 15) and result.chi.dtype == torch.complex64
    assert not result.chi[0].any() and result.misfit[0] == 0 and result.trusted[0]
    assert result.misfit[1] < 0.9
    alone = isp.reconstruct(geometry, data[1], method).chi
    assert (alone - result.chi[1]).norm() < 0.02 * alone.norm()


@pytest.mark.parametrize("method", ["bp", "bim", "gauss_newton"])
def test_misfit_is_that_of_the_map(method):
    data = 5j * measured(RIG, 1.6)
    result = isp.reconstruct(RIG.replace(amplitude=5j), data, method)
    residual = isp.simulate(result.geometry, result.chi, 1).e_sca_mea - data
    assert result.misfit == pytest.approx(np.linalg.norm(residual) / np.linalg.norm(data), abs=2e-3)


def test_bim_halves_bps_error_on_weak_digits_and_stops_on_strong_ones():
    geometry = isp.Geometry.paper()
    ranges = [(1.05, 1.2)] * 3 + [(4.5, 5)]
    maps = [draw(Digits(eps_r), geometry, "test", n) for n, eps_r in enumerate(ranges)]
    chi = torch.tensor(np.stack(maps))
    data = isp.add_noise(geometry, isp.simulate(geometry, chi, 1).e_sca_mea, 20, seed=0)
    bim, bp = (isp.reconstruct(geometry, data, method) for method in ("bim", "bp"))
    ratio = score(bim.chi, chi)["mse"] / score(bp.chi, chi)["mse"]
    assert (ratio[:3] < 0.5).all() and ratio[3] < 1.2
    assert len(bim.history[3]) < 15 and not bim.trusted[3]


@pytest.mark.parametrize(
    ("geometry", "data", "cause"),
    [
        (RIG, measured(RIG, 1.8).conj(), "time convention"),
        (RIG.replace(size=0.6), measured(RIG, 1.8), "does not explain|edge"),
        (RIG, measured(RIG, 1.3) * 1e-5, "calibration"),
        (RIG, measured(RIG, 1.3) + isp.disk_series(RIG, 0.4, 2, (2.2, 0)), "every object"),
        (TWO, np.stack([measured(TWO, 1.1)[0].conj(), measured(TWO, 1.1)[1]]), "at 0.3 GHz"),
    ],
)
def test_a_result_that_is_wrong_says_so(geometry, data, cause):
    result = isp.reconstruct(geometry, data)
    assert not result.trusted and re.search(cause, " ".join(result.doubts[0]))


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (np.ones((40, 12)), {}, r"\(\.\.\., 12, 40\)"),
        (np.full((12, 40), np.inf), {}, "infinity"),
        (np.ones((12, 40)), {"method": "magic"}, "gauss_newton"),
        (np.ones((12, 40)), {"method": "csi", "iteratons": 3}, "iteratons"),
        (np.ones((12, 40)), {"method": "bim", "inner": 0}, "inner"),
        (np.ones((12, 40)) * 1e3, {}, "calibrate"),
        (np.ones((12, 40)) * 1e-20, {}, "too weak"),
        (np.ones((12, 40)), {"snr": "loud"}, "snr"),
    ],
)
def test_bad_input(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        isp.reconstruct(RIG, data, **options)
