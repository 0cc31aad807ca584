"""Dispersive backgrounds and objects."""

import numpy as np
import pytest
import torch
from scipy.constants import c, epsilon_0

import isp
from isp.physics.media import conductivity
from isp.scenes import disk_coverage
from tests.physics.test_forward import error

HERTZ = np.array([0.6e9, 1e9, 1.5e9])
LIQUID = isp.Debye(4, 6, 1e-10, 0.05)
TANK = isp.Geometry(c / HERTZ, 0.08, 16, isp.ring(3, 0.1), isp.ring(7, 0.11), background=LIQUID)
DISK = disk_coverage(TANK, 0.02) > 0.5


def test_the_debye_formula():
    water = isp.Debye(5, 70, 1 / (2 * np.pi * 1e9))
    assert water(1e9) == pytest.approx(40 + 35j)
    assert [water(1), water(1e18)] == pytest.approx([75, 5])
    salty = isp.Debye(5, conductivity=0.7)(2e9)
    assert salty == pytest.approx(5 + 0.7j / (4e9 * np.pi * epsilon_0))
    assert conductivity(salty, 2e9) == pytest.approx(0.7)
    assert isp.Debye([[5, 6]], 70, water.tau)(1e9) == pytest.approx(np.array([[40, 41]]) + 35j)


def test_a_background_is_a_model_its_arguments_or_its_values():
    values = [LIQUID(f) for f in HERTZ]
    assert TANK.backgrounds == pytest.approx(values) and TANK.dispersive
    assert TANK.replace(background=vars(LIQUID)) == TANK
    assert TANK.eps_background == pytest.approx(values[1])
    assert TANK.at([2, 0]).backgrounds == pytest.approx(values[::-2])
    assert not TANK.replace(background=[3, 3, 3]).dispersive


@pytest.mark.parametrize("polarisation", ["TM", "TE"])
@pytest.mark.parametrize("form", ["map", "map with NaN", "Debye", "function"])
def test_a_band_is_its_frequencies_one_by_one(form, polarisation):
    tissue = isp.Debye(6, 10, 2e-10, 0.1) if form in ("Debye", "function") else lambda f: 14 + 3j
    eps_r = {
        "map": np.where(DISK, 14 + 3j, TANK.eps_background),
        "map with NaN": np.where(DISK, 14 + 3j, np.nan),
        "Debye": isp.Debye(np.where(DISK, 6, np.nan), 10 * DISK, 2e-10, 0.1 * DISK),
        "function": lambda f: np.where(DISK, tissue(f), LIQUID(f)),
    }[form]
    band = isp.simulate(TANK.replace(polarisation=polarisation), eps_r=eps_r, oversample=1)
    for f, ours in zip(HERTZ, band.e_sca_mea, strict=True):
        single = TANK.replace(wavelength=c / f, background=LIQUID(f), polarisation=polarisation)
        chi = (tissue(f) / LIQUID(f) - 1) * DISK
        assert error(ours, isp.simulate(single, chi, 1).e_sca_mea) < 1e-8


def test_a_dispersive_disk_against_the_exact_series():
    geometry, tissue = TANK.replace(pixels=32), isp.Debye(6, 10, 2e-10, 0.1)
    share = disk_coverage(geometry, 0.02)
    fields = isp.simulate(geometry, eps_r=lambda f: share * tissue(f) + (1 - share) * LIQUID(f))
    for ours, exact in zip(fields.e_sca_mea, isp.disk_series(geometry, 0.02, tissue), strict=True):
        assert error(ours, exact) < 0.02


def test_the_gradient_reaches_a_models_maps():
    def data(delta_eps):
        model = isp.Debye(torch.tensor(np.where(DISK, 6, np.nan)), delta_eps, 2e-10)
        return isp.simulate(TANK, eps_r=model, oversample=1).e_sca_mea

    torch.manual_seed(0)
    delta_eps = torch.full((16, 16), 10.0, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(data, delta_eps, fast_mode=True, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: isp.Debye(4, tau=-1), "tau must be at least 0"),
        (lambda: isp.Debye(4, conductivity=-1.0 * DISK), "conductivity must be at least 0"),
        (lambda: LIQUID(0), "frequency must be positive"),
        (lambda: TANK.replace(background=[2, 3]), "2 values for 3 frequencies"),
        (lambda: TANK.replace(background=[2, 3 - 1j, 4]), "imaginary"),
        (lambda: TANK.replace(background={"eps_inf": 4, "sigma": 1}), "takes eps_inf, delta_eps"),
        (lambda: TANK.replace(wavelength=[0.1, 0.2]), "anew"),
        (lambda: isp.simulate(TANK), "either chi or eps_r"),
        (lambda: isp.simulate(TANK, DISK, eps_r=1 + DISK), "either chi or eps_r"),
        (lambda: isp.simulate(TANK, LIQUID), "as eps_r="),
        (lambda: isp.simulate(TANK, eps_r=LIQUID), "eps_r must have shape"),
        (lambda: isp.simulate(TANK, eps_r=14 * DISK), "eps_r holds 0"),
        (lambda: isp.simulate(TANK, eps_r=np.where(DISK, np.inf, 3)), "infinity"),
        (lambda: isp.simulate(TANK, eps_r=lambda f: [1 + DISK] * int(f // 5e8)), "one shape"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
