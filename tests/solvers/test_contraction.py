import numpy as np
import pytest
import torch

import isp
from isp.physics.physics import Physics
from isp.scenes import disk_coverage
from isp.solvers import contraction
from isp.solvers.base import Problem
from isp.solvers.contraction import CIE, ROUNDS, Contraction, depth
from isp.solvers.search import Minima

RIG = isp.Geometry(1.0, 2.0, 24, isp.ring(16, 3.0, start=5), isp.ring(32, 3.5))
DISK = {"radius": 0.4, "centre": (0.2, -0.1)}


def disk(geometry, eps_r):
    """Data from the exact series, which shares no code with the solver, and the true chi."""
    data = isp.add_noise(geometry, isp.disk_series(geometry, eps_r=eps_r, **DISK), 30, seed=0)
    chi = (eps_r / geometry.background - 1) * disk_coverage(geometry, **DISK)
    return torch.tensor(data, dtype=torch.complex64), chi


def solved(geometry, data, **options):
    return CIE(**options)(Physics(geometry), data[None], None)


def scene(geometry, data):
    return next(Problem.of(Physics(geometry), data[None], None).scenes())


def error(chi_hat, chi):
    return np.linalg.norm(chi_hat.numpy() - chi) / np.linalg.norm(chi)


def test_it_finds_a_disk_too_strong_for_contrast_source_inversion():
    data, chi = disk(RIG, 4)
    solution = solved(RIG, data)
    assert error(solution.chi[0], chi) < 0.35
    assert solution.converged.all() and solution.history[0][-1] < 0.1
    assert error(isp.solvers.CSI()(Physics(RIG), data[None], None).chi[0], chi) > 0.8


@pytest.mark.parametrize(
    ("changes", "eps_r"),
    [
        ({"sources": None, "plane_waves": np.arange(0, 360, 30)}, 3),
        ({"wavelength": [0.7, 1.0]}, 3),
        ({"mask": (np.arange(32) - 2 * np.arange(16)[:, None] + 4) % 32 > 8}, 3),
        ({"wavelength": 3.0, "background": 9 + 1j}, 22 + 2j),
        ({"wavelength": 3.0, "background": 9 + 1j}, 6),
        ({"amplitude": 1e-15j, "pixels": 41}, 3 + 1j),
    ],
    ids=["plane waves", "two frequencies", "mask", "wet", "dry", "faint"],
)
def test_other_set_ups(changes, eps_r):
    geometry = RIG.replace(**changes)
    data, chi = disk(geometry, eps_r)
    found = solved(geometry, data).chi[0]
    assert error(found, chi) < 0.4
    torch.testing.assert_close(Physics(geometry).project(found), found)


def test_a_lossless_object_stays_real_on_request():
    data, _ = disk(RIG, 3 + 0.5j)
    assert solved(RIG, data).chi.imag.max() > 0.3
    assert not solved(RIG, data, lossy=False).chi.imag.any()


def test_sharpening_comes_closer():
    data, chi = disk(RIG, 4)
    smooth, sharp = (solved(RIG, data, sharpen=flag).chi[0] for flag in (False, True))
    assert error(sharp, chi) < 0.9 * error(smooth, chi)


def test_filling_and_hollowing_find_a_thick_ring():
    geometry = RIG.replace(pixels=28)
    fine = geometry.replace(pixels=56)
    exact, chi = (4 * (disk_coverage(g, 0.8) - disk_coverage(g, 0.4)) for g in (fine, geometry))
    clean = isp.simulate(fine, exact.astype(np.complex64), oversample=1).e_sca_mea
    data = torch.tensor(isp.add_noise(geometry, clean, 20, seed=0))
    assert error(solved(geometry, data).chi[0], chi) > 0.6
    assert error(solved(geometry, data, attempts=5).chi[0], chi) < 0.35


def test_the_search_ends_one_minimum_after_the_data_are_fitted():
    data, chi = disk(RIG, 2)
    minima = Minima(scene(RIG, data))
    maps = [9 * np.roll(chi, 8, 0), chi, 0 * chi, chi]
    starts = [contraction.Minimum(torch.tensor(m).cfloat(), 0, True, []) for m in maps]
    tried = [minima.descend(start.chi) for start in contraction.until_fitted(minima, starts)]
    assert len(tried) == 3


def test_a_minimum_is_offered_once(monkeypatch):
    monkeypatch.setattr(contraction, "FILLS", (2.0, 2.1))
    monkeypatch.setattr(contraction, "WALL", 1.0)
    assert len(list(CIE(attempts=5).minima(scene(RIG, disk(RIG, 3)[0])))) == 1


def test_the_gradient_is_that_of_the_cost_with_r_refitted():
    geometry = RIG.replace(mask=np.arange(16 * 32).reshape(16, 32) % 7 > 0)
    data = disk(geometry, 3)[0].to(torch.complex128)
    cost = Contraction(CIE(), scene(geometry, data), ROUNDS[0])
    generator = torch.Generator().manual_seed(0)
    at, direction = torch.randn(2, 16, len(cost.matrix), dtype=data.dtype, generator=generator)

    def point(coefficients):
        return cost._at(coefficients, coefficients @ cost.matrix + cost.offset)

    slope = (point(at + 1e-6 * direction).cost - point(at - 1e-6 * direction).cost) / 2e-6
    expected = 2 * (cost._gradient(point(at)).conj() * direction).sum().real
    assert slope == pytest.approx(float(expected), rel=1e-5)


def test_depth_counts_a_hole_as_inside():
    chi = torch.zeros(9, 9, dtype=torch.complex64)
    chi[1:8, 1:8] = 2
    chi[3:6, 3:6] = 0
    assert depth(chi)[4].tolist() == [0, 1, 2, 3, 4, 3, 2, 1, 0]


@pytest.mark.parametrize("size", [0.0, 1e-30, 1e-2, 1e15])
def test_data_of_no_object_give_a_finite_image(size):
    geometry = isp.Geometry(1.0, 0.5, 5, isp.ring(2, 3.0), isp.ring(3, 3.5))
    data = size * torch.randn(2, 3, dtype=torch.cfloat, generator=torch.Generator().manual_seed(0))
    chi = solved(geometry, data, attempts=3, iterations=10).chi
    assert chi.shape == (1, 5, 5) and chi.isfinite().all()
    assert size or chi.abs().max() < 0.01


@pytest.mark.parametrize("name", ["attempts", "sharpen", "lossy", "iterations", "tolerance"])
def test_a_bad_option_is_named(name):
    with pytest.raises(ValueError, match=name):
        CIE(**{name: -1})


def test_a_wide_domain_starts_from_a_thinner_haze():
    geometry = isp.Geometry(1.0, 3.6, 40, isp.ring(24, 8.0), isp.ring(24, 8.0))
    data, chi = disk(geometry, 4)
    assert error(solved(geometry, data).chi[0], chi) < 0.35
