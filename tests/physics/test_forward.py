from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import isp
from isp.physics import gmres
from isp.physics.operators import operators
from isp.physics.symmetry import symmetries
from isp.scenes.shapes import disk_coverage

SMALL = isp.Geometry(1.0, 1.5, 11, isp.ring(4, 2.0), isp.ring(12, 2.5))
EACH_POLARISATION = pytest.mark.parametrize("polarisation", ["TM", "TE"])


def error(ours, true):
    return np.linalg.norm(np.asarray(ours) - np.asarray(true)) / np.linalg.norm(true)


def random_chi(seed, pixels=11, filled=0.5):
    rng = np.random.default_rng(seed)
    shape = (pixels, pixels)
    return (2 * rng.random(shape) + 0.5j * rng.random(shape)) * (rng.random(shape) < filled)


@pytest.mark.parametrize("kernel", ["richmond", "corrected"])
@pytest.mark.parametrize("solver", ["direct", "krylov"])
@pytest.mark.parametrize(("dtype", "limit"), [(np.complex64, 1e-4), (np.complex128, 1e-9)])
def test_reference_values(shared_data, kernel, solver, dtype, limit):
    reference, geometry = np.load(shared_data / "reference.npz"), isp.Geometry.paper(kernel=kernel)
    fields = isp.simulate(geometry, reference["chi"].astype(dtype), 1, solver)
    assert fields.e_sca_mea.dtype == dtype
    assert error(fields.e_sca_mea, reference[f"{kernel}_e_sca_mea"]) < limit
    assert error(fields.e_tot[:, 7], reference[f"{kernel}_e_tot_source_7"]) < limit
    bp = isp.reconstruct(geometry, fields.e_sca_mea, "bp").chi
    assert error(bp, reference[f"{kernel}_bp"]) < 1e-4


@pytest.mark.parametrize("eps_r", [1.5, 3, 5, 3 + 1j])
def test_disk_against_the_exact_series(eps_r):
    geometry = isp.Geometry.paper(pixels=128)
    chi = ((eps_r - 1) * disk_coverage(geometry, 0.075)).astype(np.complex64)
    exact = isp.disk_series(geometry, 0.075, eps_r)
    assert error(isp.simulate(geometry, chi, 1).e_sca_mea, exact) < 0.02


@pytest.mark.parametrize(
    "changes",
    [
        {"sources": None, "plane_waves": [0, 70, 200]},
        {"wavelength": [1.0, 0.7, 2.0]},
        {"receivers": isp.ring(9, 2.0, start=30, span=100)},
        {"mask": np.arange(48).reshape(4, 12) % 5 > 0},
        {"background": 2.2 + 0.3j, "amplitude": 3 - 2j},
        {"background": 2.2 + 0.3j, "sources": None, "plane_waves": [45, 180]},
    ],
)
@EACH_POLARISATION
def test_set_ups_against_the_exact_series(changes, polarisation):
    geometry = SMALL.replace(pixels=64, polarisation=polarisation, **changes)
    eps_r, centre = 3 + 0.4j, (0.2, -0.1)
    chi = (eps_r / geometry.background - 1) * disk_coverage(geometry, 0.4, centre)
    exact = isp.disk_series(geometry, 0.4, eps_r, centre)
    limit = {"TM": 0.01, "TE": 0.025}[polarisation]
    assert error(isp.simulate(geometry, chi, 1).e_sca_mea, exact) < limit


def test_default_is_near_the_converged_answer_at_high_contrast():
    geometry = isp.Geometry.paper()
    crescent = (disk_coverage(geometry, 0.09) > 0.5) & (
        disk_coverage(geometry, 0.07, (0.04, 0)) < 0.5
    )
    chi = np.float32(3.7) * crescent
    coarse, fine = (isp.simulate(geometry, chi, split).e_sca_mea for split in (5, 7))
    converged = fine + (fine - coarse) / ((7 / 5) ** 2 - 1)
    fields = isp.simulate(geometry, chi)
    assert error(isp.simulate(geometry, chi, 1).e_sca_mea, converged) > 0.15
    assert error(fields.e_sca_mea, converged) < min(0.05, 2 * fields.error)
    assert fields.error < 0.03 and fields.oversample > 1
    assert error(fields.j, chi * fields.e_tot) < 1e-3


def test_wei_and_chens_fields(shared_data):
    from experiments.accuracy.cases import wei_chen

    geometry, chi, e_sca_mea = wei_chen(shared_data, range(20))
    assert error(isp.simulate(geometry, chi, 1).e_sca_mea, e_sca_mea) < 0.005


@given(st.integers(0, 10**6), st.floats(0.05, 1), st.sampled_from(["direct", "krylov"]))
def test_fields_solve_the_dense_state_equation(seed, filled, solver):
    chi = np.stack([random_chi(seed, filled=filled), np.zeros((11, 11)), random_chi(seed + 1)])
    ops = operators(SMALL, torch.tensor(chi))
    y, x = np.divmod(np.arange(121), 11)
    g_doi = ops.kernel.numpy()[y[:, None] - y + 10, x[:, None] - x + 10]
    e_inc = ops.e_inc.flatten(1).numpy()
    fields = isp.simulate(SMALL, chi, 1, solver)
    for scene, e_tot in zip(chi, fields.e_tot, strict=True):
        expected = np.linalg.solve(np.eye(121) - g_doi * scene.ravel(), e_inc.T).T
        assert error(e_tot.reshape(4, -1), expected) < 1e-8
    assert not fields.e_sca_mea[1].any()


def test_direct_solve_is_stable_on_a_large_strong_object():
    geometry, chi = isp.Geometry.paper(pixels=48, size=0.315), torch.full((48, 48), 3.0)
    direct, iterated = (isp.simulate(geometry, chi, 1, s).e_sca_mea for s in ("direct", "krylov"))
    assert error(direct, iterated) < 1e-3


@EACH_POLARISATION
@given(st.integers(0, 10**6))
def test_reciprocity_and_symmetries(polarisation, seed):
    geometry = SMALL.replace(sources=SMALL.receivers, polarisation=polarisation)
    chi = torch.tensor(random_chi(seed))
    fields = isp.simulate(geometry, chi, 1)
    assert error(fields.e_sca_mea, fields.e_sca_mea.T) < 1e-9
    assert len(symmetries(geometry)) == 8
    for view in symmetries(geometry):
        moved = isp.simulate(geometry, view.image(chi), 1)
        assert error(moved.e_sca_mea, view.measurements(fields.e_sca_mea)) < 1e-9
        assert torch.equal(view.restore(view.image(chi)), chi)


def test_fewer_symmetries():
    assert len(symmetries(SMALL.replace(sources=isp.ring(3, 2.0)))) == 2
    assert len(symmetries(SMALL.replace(sources=None, plane_waves=[0, 180]))) == 4
    assert len(symmetries(SMALL.replace(mask=np.arange(48).reshape(4, 12) != 1))) == 1


@pytest.mark.parametrize(
    ("solver", "split", "polarisation"),
    [*product(["direct", "krylov"], [1], ["TM", "TE"]), ("auto", 2, "TM")],
)
@pytest.mark.parametrize("scene", ["complex", "real", "empty"])
def test_gradient_on_and_off_the_support(solver, split, scene, polarisation):
    values = {"complex": random_chi(0), "real": random_chi(0).real, "empty": np.zeros((11, 11))}
    chi = torch.tensor(values[scene], requires_grad=True)
    geometry = SMALL.replace(polarisation=polarisation)
    torch.manual_seed(0)

    def outputs(chi):
        fields = isp.simulate(geometry, chi, split, solver, tolerance=1e-12)
        return fields.e_sca_mea, fields.e_tot, fields.j

    assert torch.autograd.gradcheck(outputs, chi, fast_mode=True, atol=1e-7, rtol=1e-4)


@pytest.mark.parametrize("amplitude", [1e-25, 1e25])
@pytest.mark.parametrize("solver", ["direct", "krylov"])
def test_extreme_amplitudes(amplitude, solver):
    chi = random_chi(1).astype(np.complex64)
    ours = isp.simulate(SMALL.replace(amplitude=amplitude), chi, 1, solver).e_sca_mea
    assert error(ours.astype(complex) / amplitude, isp.simulate(SMALL, chi, 1).e_sca_mea) < 1e-3


def test_shapes_and_types_follow_the_input():
    geometry = SMALL.replace(wavelength=[1.0, 2.0], sources=[[2.0, 0.0]])
    fields = isp.simulate(geometry, torch.rand(2, 3, 11, 11))
    assert fields.e_sca_mea.shape == (2, 3, 2, 1, 12) and fields.e_sca_mea.dtype == torch.complex64
    assert fields.e_sca_doi.shape == (2, 3, 2, 1, 11, 11)
    assert isinstance(isp.simulate(SMALL, np.eye(11, dtype=int)[::-1]).j, np.ndarray)


def test_a_solve_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(gmres, "BASIS_VECTORS", 4)
    with pytest.raises(ValueError, match="did not converge"):
        isp.simulate(SMALL, 10 * random_chi(0).real, 1, "krylov")


@pytest.mark.parametrize(
    ("chi", "options", "cause"),
    [
        (np.full((11, 11), np.nan), {}, "NaN"),
        (np.zeros((11, 12)), {}, r"\(11, 12\)"),
        (np.zeros((0, 11, 11)), {}, "shape"),
        ("air", {}, "numbers"),
        (np.zeros((11, 11)), {"oversample": "fine"}, "oversample"),
        (np.zeros((11, 11)), {"oversample": 10**6}, "at most"),
        (np.zeros((11, 11)), {"solver": "lu"}, "direct"),
        (np.full((11, 11), 1e9), {}, "units"),
    ],
)
def test_bad_input(chi, options, cause):
    with pytest.raises(ValueError, match=cause):
        isp.simulate(SMALL, chi, **options)


def test_the_krylov_basis_grows_with_the_iteration(monkeypatch):
    """A weak scene takes a few blocks of what it may; a strong one goes on into further pieces."""
    made, new_empty = [], torch.Tensor.new_empty
    chi = torch.tensor(random_chi(0, filled=1))

    def record(self, *shape):
        made.append(shape[0] if shape[-1] == 121 else 0)
        return new_empty(self, *shape)

    monkeypatch.setattr(torch.Tensor, "new_empty", record)
    isp.simulate(SMALL, chi / 1000, 1, "krylov")
    assert max(made) == 4 * gmres.FIRST_BLOCKS
    monkeypatch.setattr(gmres, "FIRST_BLOCKS", 1)
    direct = isp.simulate(SMALL, chi, 1, "direct").e_sca_mea
    made.clear()
    iterated = isp.simulate(SMALL, chi, 1, "krylov").e_sca_mea
    assert error(iterated, direct) < 1e-8 and [n for n in made if n][:4] == [4, 4, 8, 16]
