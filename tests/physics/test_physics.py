"""The physics object: against `simulate`, finite differences and its own adjoints."""

import pickle
from dataclasses import FrozenInstanceError, dataclass

import numpy as np
import pytest
import torch

import isp
from isp.physics import gmres
from isp.physics.detector import Detector
from isp.physics.material import Material
from isp.scenes import disk_coverage
from isp.solvers.weighting import whitened

MASK = np.arange(60).reshape(3, 20) % 7 > 0
BASE = isp.Geometry(1, 1.2, 7, isp.ring(3, 2), isp.ring(20, 2), background=2 + 0.2j)
GEOMETRIES = {
    "masked": BASE.replace(mask=MASK),
    "transceivers": BASE.replace(sources=isp.ring(20, 2), amplitude=2j),
    "reordered": BASE.replace(sources=isp.ring(20, 2)[::-1]),
    "band": BASE.replace(wavelength=[1.5, 1], sources=None, plane_waves=[0, 100]),
    "TE": BASE.replace(polarisation="TE", mask=MASK),
    "TE transceivers": BASE.replace(polarisation="TE", sources=isp.ring(20, 2), amplitude=2j),
    "TE band": BASE.replace(polarisation="TE", wavelength=[1.5, 1], region={"radius": 0.45}),
    "phaseless": BASE.replace(phaseless=True, wavelength=[1.5, 1]),
}
EACH_GEOMETRY = pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)


@dataclass(frozen=True)
class Conducting(Material):
    """Im x is the loss at a wavelength of 1 m, from a conductivity."""

    def contrast(self, x, geometry):
        return torch.complex(x.real, x.imag * geometry.wavelength)


@dataclass(frozen=True)
class Power(Detector):
    def data(self, field, ops):
        return field * field.conj()

    def derivative(self, change, field, ops):
        return 2 * (field.conj() * change).real.to(field.dtype)

    def adjoint(self, change, field, ops):
        return 2 * field * change.real


EACH_PARTS = pytest.mark.parametrize("parts", [{}, {"material": Conducting(), "detector": Power()}])


def random(*shape):
    return torch.randn(shape, dtype=torch.complex128)


def gap(ours, true):
    return float((ours - true).norm() / true.norm())


@EACH_GEOMETRY
def test_solve_agrees_with_simulate_for_any_leading_axes(geometry):
    torch.manual_seed(0)
    x = random(2, 2, 7, 7) / 3 * (torch.rand(2, 2, 7, 7) < torch.tensor([0.9, 0.2])[:, None, None])
    x = x if geometry.region is None else x * torch.tensor(geometry.region)
    physics, fields = isp.Physics(geometry, detector=Detector()), isp.simulate(geometry, x, 1)
    state = physics.solve(x)
    torch.testing.assert_close(state.data, fields.e_sca_mea)
    for ours, theirs in [(state.j, fields.j), (state.e_tot, fields.e_tot)]:
        theirs = theirs.flatten(-4, -3) if geometry.polarisation == "TE" else theirs
        torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(physics.contrast(x) * state.e_tot, state.j)
    torch.testing.assert_close(physics.solve(x[1, 0]).data, state.data[1, 0])


@EACH_GEOMETRY
@EACH_PARTS
def test_the_jacobian_is_the_derivative(geometry, parts):
    torch.manual_seed(0)
    physics, x, change = isp.Physics(geometry, **parts), random(2, 7, 7) / 3, random(2, 7, 7)
    above, below = (physics.solve(x + h * change).data for h in (1e-5, -1e-5))
    assert gap(physics.linearise(physics.solve(x))(change), (above - below) / 2e-5) < 1e-3


@EACH_GEOMETRY
@EACH_PARTS
@pytest.mark.parametrize("seed", [0, 1])
def test_every_jacobian_has_its_adjoint(parts, seed, geometry):
    torch.manual_seed(seed)
    physics, region = isp.Physics(geometry, random(1), **parts), torch.rand(7, 7) < 0.6
    state, change = physics.solve(random(7, 7) / 3), random(7, 7)
    exact, weights = physics.linearise(state), torch.rand(len(geometry.wavelengths))
    for jacobian in (exact, exact.weighted(weights).within(region), physics.born(state.e_tot)):
        data = random(*geometry.data_shape)
        left, right = (jacobian(change).conj() * data), (change.conj() * jacobian.adjoint(data))
        assert float(left.sum().real) == pytest.approx(float(right.sum().real))
        torch.testing.assert_close(jacobian.normal(change), jacobian.adjoint(jacobian(change)))
    torch.testing.assert_close(exact.within(region)(change), exact(change * region))


@pytest.mark.parametrize("name", ["transceivers", "band"])
def test_whitening_acts_alike_on_the_jacobian_and_on_a_residual(name):
    torch.manual_seed(0)
    physics, change = isp.Physics(GEOMETRIES[name]), random(7, 7)
    jacobian = physics.linearise(physics.solve(random(7, 7) / 3))
    white, whiten = whitened(jacobian)
    assert gap(white(change), whiten(jacobian(change))) < 1e-6
    assert white(change).norm() < 0.8 * jacobian(change).norm()


@pytest.mark.parametrize("name", ["masked", "transceivers", "band", "TE", "phaseless"])
def test_everything_is_differentiable(name):
    torch.manual_seed(0)
    physics = isp.Physics(GEOMETRIES[name])
    x, change, data = random(2, 7, 7) / 3, random(2, 7, 7), random(2, *physics.data_shape) / 100

    def outputs(x, change, data):
        state = physics.solve(x, 1e-12)
        jacobian = physics.linearise(state)
        linear = jacobian(change), jacobian.adjoint(data), physics.born(state.e_tot)(change)
        return state.data, *linear, physics.backpropagate(data), physics.project(x)

    inputs = [values.requires_grad_() for values in (x, change, data)]
    assert torch.autograd.gradcheck(outputs, inputs, fast_mode=True, atol=1e-6, rtol=1e-3)


def test_the_born_equation_gives_the_data_with_the_true_field():
    physics, x = isp.Physics(GEOMETRIES["band"]), random(7, 7) / 3
    state = physics.solve(x)
    assert gap(physics.born(state.e_tot)(x), state.data) < 1e-3


def test_the_projection_keeps_what_is_passive_and_mends_the_rest():
    eps_r = torch.tensor([[3 + 1j, 0.2 + 1j, 1.5 - 2j]])
    for background in (1, 2 + 0.2j):
        projected = isp.Physics(BASE.replace(background=background)).project(eps_r / background - 1)
        expected = torch.tensor([[3 + 1j, 1 + 1j, 1.5]])
        torch.testing.assert_close(background * (1 + projected), expected)


def test_the_misfit_is_relative_at_each_frequency():
    physics = isp.Physics(GEOMETRIES["band"])
    data = (random(2, 2, 20) * 1e-25).cfloat()
    scaled = data * torch.tensor([1.1, 0.5])[:, None, None]
    assert physics.misfit(scaled, data).tolist() == pytest.approx([0.1, 0.5], rel=1e-4)
    assert physics.at([1]).misfit(scaled[1:], data[1:]).tolist() == pytest.approx([0.5], rel=1e-4)


def test_a_scene_that_does_not_converge_is_an_error_or_nan(monkeypatch):
    monkeypatch.setattr(gmres, "BASIS_VECTORS", 3)
    monkeypatch.setattr("isp.physics.equation.MAX_DIRECT_BYTES", 0)
    physics, x = isp.Physics(BASE), torch.stack([torch.full((7, 7), c) for c in (1e-3, 30.0)])
    with pytest.raises(ValueError, match="did not converge"):
        physics.solve(x)
    assert physics.solve(x, strict=False).data.isnan().all((1, 2)).tolist() == [False, True]


def test_it_is_immutable_and_serves_as_its_geometry():
    physics = isp.Physics(BASE)
    with pytest.raises(FrozenInstanceError):
        physics.geometry = GEOMETRIES["band"]
    chi = random(7, 7) / 3
    physics.backpropagate(random(3, 20).cfloat())
    assert physics.pixels == 7 and pickle.loads(pickle.dumps(physics)).geometry == BASE
    assert torch.equal(*(isp.simulate(g, chi, 2).e_sca_mea for g in (physics, BASE)))


def test_a_solver_takes_another_material_with_no_code_of_its_own():
    rig = isp.Geometry([1.0, 3.0], 2.0, 16, isp.ring(12, 3.0), isp.ring(24, 3.5), amplitude=3)
    physics, x = isp.Physics(rig, material=Conducting()), (0.5 + 0.4j) * disk_coverage(rig, 0.5)
    data = physics.solve(x).data
    result = isp.reconstruct(physics, data, snr=50)
    assert gap(result.chi, torch.tensor(x)) < 0.2 and result.misfit < 0.02
