"""The materials and detectors: against `simulate`, finite differences and their adjoints."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import hankel1

import isp
from isp.physics.detector import Detector, Less, Magnitude
from isp.physics.material import SOLID, Dispersion, Material, OnTop, WithMetal
from isp.scenes import disk_coverage
from tests.physics.test_physics import gap, random

ANTENNAS = isp.ring(6, 1.5)
BAND = isp.Geometry(
    [1.5, 1.2, 1], 1.2, 8, ANTENNAS, ANTENNAS, background=[2.4 + 0.4j, 2 + 0.2j, 1.8], amplitude=2j
)
PHASELESS = BAND.replace(phaseless=True)
ZONE = torch.tensor(disk_coverage(BAND, 0.3) > 0.5)
LAW = replace(Dispersion.none(BAND), coefficients=np.random.default_rng(0).normal(0, 0.3, 18))
REFERENCE = dict.fromkeys(BAND.wavelengths, torch.ones(6, 6))
PARTS = {
    "Magnitude": (PHASELESS, {}),
    "Dispersion": (BAND, {"material": LAW}),
    "WithMetal": (BAND, {"material": WithMetal(ZONE, LAW)}),
    "a change": (
        PHASELESS.replace(polarisation="TE"),
        {"material": OnTop(0.3 * ZONE, LAW), "detector": Less(REFERENCE, Magnitude())},
    ),
}


def unknowns():
    torch.manual_seed(0)
    return torch.complex(*(0.1 + torch.rand(2, 8, 8, dtype=torch.float64)))


@pytest.mark.parametrize(("geometry", "parts"), PARTS.values(), ids=PARTS)
def test_the_jacobian_is_the_derivative_and_has_its_adjoint(geometry, parts):
    physics, x = isp.Physics(geometry, **parts), unknowns()
    change, data = random(8, 8), random(3, 6, 6)
    jacobian = physics.linearise(physics.solve(x))
    above, below = (physics.solve(x + h * change).data for h in (1e-5, -1e-5))
    assert gap(jacobian(change), (above - below) / 2e-5) < 1e-5
    left, right = jacobian(change).conj() * data, change.conj() * jacobian.adjoint(data)
    assert float(left.sum().real) == pytest.approx(float(right.sum().real))


def test_the_total_field_adds_the_direct_wave_except_at_self_terms():
    single = BAND.per_frequency[1]
    total = isp.total_field(single, np.ones((6, 6)))
    k = 2 * np.pi / 1.2 * np.sqrt(2 + 0.2j)
    assert total[0, 3] == pytest.approx(1 + 2j * 0.25j * hankel1(0, 3 * k))
    assert not total.diagonal().any()
    masked = single.replace(mask=np.tri(6))
    assert np.array_equal(isp.total_field(masked, np.ones((6, 6))), np.tril(total))
    with pytest.raises(ValueError, match="shape"):
        isp.total_field(BAND, np.ones((6, 6)))


def test_phaseless_data_are_what_the_object_adds_to_the_magnitude():
    physics, x = isp.Physics(PHASELESS), unknowns()
    field = isp.simulate(PHASELESS, x, 1).e_sca_mea
    recorded, empty = (isp.total_field(PHASELESS, f).abs() for f in (field, 0 * field))
    state = physics.solve(x)
    assert gap(state.data, recorded - empty) < 1e-9
    assert physics.misfit(state.data, physics.data(recorded)).max() < 1e-9
    assert gap(physics.field(state.data, state), field) < 1e-9


def test_less_takes_the_reference_away():
    less = isp.Physics(BAND, detector=Less(REFERENCE, Detector()))
    assert gap(less.solve(unknowns()).data, isp.Physics(BAND).solve(unknowns()).data - 1) < 1e-12


def test_on_top_adds_its_base():
    x, on_top = unknowns(), isp.Physics(BAND, material=OnTop(0.3 * ZONE, Material()))
    assert gap(on_top.solve(x).data, isp.Physics(BAND).solve(x + 0.3 * ZONE).data) < 1e-9


def test_without_coefficients_an_object_keeps_its_eps_r():
    eps_r = torch.where(ZONE, 5 + 1j, BAND.eps_background).cdouble()
    physics = isp.Physics(BAND, material=Dispersion.none(BAND))
    data = physics.solve(eps_r / BAND.eps_background - 1).data
    assert gap(data, isp.simulate(BAND, eps_r=eps_r, oversample=1).e_sca_mea) < 1e-5


def test_a_laws_terms_are_its_derivatives_and_vanish_at_the_middle():
    x, (low, middle, _) = unknowns(), BAND.per_frequency
    added = LAW.contrast(x, low) - Dispersion.none(BAND).contrast(x, low)
    terms = LAW.terms(x, low) * torch.tensor(LAW.coefficients)[:, None, None]
    assert gap(terms.sum(0), added) < 1e-12
    assert gap(LAW.contrast(x, middle), x) < 1e-12
    assert Dispersion.none(BAND) != LAW


def test_cells_of_metal_scatter_as_a_conductor_and_are_reported():
    geometry = BAND.replace(pixels=40)
    rod = torch.tensor(disk_coverage(geometry, 0.3) > 0.5)
    material, x = WithMetal(rod, Material()), 1j * SOLID * rod
    data = isp.Physics(geometry, material=material).solve(x).data
    # The field vanishes at the outer cells' centres, about a third of a cell inside the outline.
    exact = isp.disk_series(geometry, 0.3 - geometry.cell_size / 3, isp.METAL)
    assert gap(data, torch.tensor(exact)) < 0.05
    assert torch.equal(material.metal(x + 5j * ~rod), rod)
    eps_r = (1 + material.reported(x, geometry)) * geometry.eps_background
    assert eps_r[rod].numpy() == pytest.approx(isp.METAL, rel=1e-5)
