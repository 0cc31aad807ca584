"""What is TE's own. Its gradient, adjoints and reciprocity are tested beside TM's."""

import numpy as np
import pytest
import torch

import isp
from isp.physics.interfaces import laminated
from isp.scenes import disk_coverage
from tests.physics.test_forward import SMALL, error, random_chi

TE = SMALL.replace(polarisation="TE")
# The paper's cells and ring, with fewer of both.
PAPER = isp.Geometry.paper(size=0.21, pixels=32, sources=isp.ring(5, 0.75), polarisation="TE")


@pytest.mark.parametrize(
    ("radius", "eps_r", "centre"),
    [
        (0.075, 1.5, (0, 0)),
        (0.075, 3, (0, 0)),
        (0.075, 5, (0, 0)),
        (0.075, 5 + 1j, (0, 0)),
        (0.05, 5, (0.03, -0.02)),
        (0.03, 3 + 1j, (-0.06, 0.05)),
    ],
)
def test_default_against_the_exact_series(radius, eps_r, centre):
    chi = np.complex64((eps_r - 1) * disk_coverage(PAPER, radius, centre))
    exact = isp.disk_series(PAPER, radius, eps_r, centre)
    assert error(isp.simulate(PAPER, chi).e_sca_mea, exact) < 0.03


def test_the_field_in_a_thin_disk_is_the_static_one():
    geometry = TE.replace(wavelength=500, pixels=24, sources=None, plane_waves=[0, 90])
    fields = isp.simulate(geometry, 4 * disk_coverage(geometry, 0.6), 2)
    assert fields.e_tot.shape == fields.j.shape == (2, 2, 24, 24)
    # E is curl(H_z) / k outside, and 2 / (eps_r + 1) of that inside.
    inside = fields.e_tot[..., 8:16, 8:16].mean((-2, -1))
    assert inside == pytest.approx(np.array([[0, -1j], [1j, 0]]) / 3, abs=0.01)


@pytest.mark.parametrize("split", [1, 2])  # a number in each cell, and a tensor
def test_direct_and_krylov_agree(split):
    chi = np.stack([random_chi(0, filled=0.3), np.zeros((11, 11)), random_chi(1, filled=0.32)])
    direct, iterated = (isp.simulate(TE, chi, split, solver) for solver in ("direct", "krylov"))
    assert error(direct.e_sca_mea, iterated.e_sca_mea) < 1e-8
    assert error(direct.e_tot, iterated.e_tot) < 1e-8
    assert not direct.e_sca_mea[1].any()


def test_reciprocity_with_edges_in_cells():
    data = isp.simulate(TE.replace(sources=TE.receivers), random_chi(2), 2).e_sca_mea
    assert error(data, data.T) < 1e-9


@pytest.mark.parametrize("solver", ["direct", "krylov"])
@pytest.mark.parametrize("scene", ["full", "disk", "empty"])
def test_gradient_with_edges_in_cells(scene, solver):
    """An edge's sides are its extreme neighbours, so there is a kink where equal ones part."""
    disk, anywhere = disk_coverage(TE, 0.45, (0.03, 0.1)), random_chi(1, filled=1)
    values, change = {
        "full": (random_chi(0, filled=1), anywhere),
        "disk": ((2 + 1j) * disk, disk + disk * (1 - disk) * anywhere),
        "empty": (0j * disk, anywhere),
    }[scene]

    def outputs(step):
        chi = torch.tensor(values) + step * torch.tensor(change)
        fields = isp.simulate(TE, chi, 2, solver, tolerance=1e-12)
        return fields.e_sca_mea.sum(), fields.e_tot.sum()

    step = torch.zeros((), dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(outputs, step, atol=1e-7, rtol=1e-4)


def test_an_edge_has_the_mean_along_it_and_the_harmonic_mean_across():
    chi = torch.tensor([0, 0, 2, 4, 4], dtype=torch.complex128).expand(1, 5, 5)
    expected = torch.tensor([[2 / (1 + 1 / 5) - 1, 0], [0, 2]]).to(chi)
    torch.testing.assert_close(laminated(chi, 1)[0, :, :, 2, 2], expected, atol=0.01, rtol=0)
    assert laminated(chi, 2)[0, 1, 1, 4, 4:6].real.tolist() == pytest.approx([0, 4], abs=0.01)


@pytest.mark.parametrize("oversample", ["auto", 1])
@pytest.mark.parametrize(("value", "cause"), [(isp.METAL, "TM polarisation only"), (-1, "of 0")])
def test_what_te_cannot_simulate_is_refused(value, cause, oversample):
    with pytest.raises(ValueError, match=cause):
        isp.simulate(TE, value * np.eye(11), oversample)
