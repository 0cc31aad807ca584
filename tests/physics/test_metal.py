import numpy as np
import pytest
import torch

import isp
from isp.scenes import disk_coverage
from tests.physics.test_forward import error

RIG = isp.Geometry.paper(size=0.21, pixels=32, sources=isp.ring(5, 0.75))


@pytest.mark.parametrize(
    ("radius", "centre", "contrast", "background"),
    [
        (0.075, (0, 0), isp.METAL, 1),
        (0.012, (0.05, -0.021), isp.METAL, 1),
        (0.04, (0.01, 0), 1e4j, 1),
        (0.04, (0, 0), isp.METAL, 2 + 0.2j),
    ],
)
def test_default_against_the_conductors_series(radius, centre, contrast, background):
    geometry = RIG.replace(background=background)
    chi = np.complex64(contrast * disk_coverage(geometry, radius, centre))
    exact = isp.disk_series(geometry, radius, isp.METAL, centre)
    assert error(isp.simulate(geometry, chi).e_sca_mea, exact) < 0.03


def test_no_field_enters_it():
    eps_r = 1 + (isp.METAL - 1) * disk_coverage(RIG, 0.05)
    field = abs(isp.simulate(RIG, eps_r=eps_r, oversample=1).e_tot)
    assert field[:, disk_coverage(RIG, 0.03) > 0].max() < 0.01 * field.mean()


def test_a_dielectric_beside_it_is_kept():
    """Against plain cells of a good conductor, on a grid that resolves its skin."""

    def scene(geometry, conductor):
        rod, other = (disk_coverage(geometry, 0.015, (x, 0)) for x in (-0.02, 0.02))
        return np.complex64(conductor * rod + other)

    coarse = RIG.replace(size=0.08, pixels=16)
    fine = coarse.replace(pixels=64)
    plain = isp.Physics(fine).solve(scene(fine, 1000j)).data
    ours = isp.simulate(coarse, scene(coarse, 1000j)).e_sca_mea
    assert error(ours, plain.numpy()) < 0.05


def test_the_gradient_of_a_dielectric_beside_it():
    rod, other = (torch.tensor(disk_coverage(RIG, 0.015, (x, 0))) for x in (-0.03, 0.03))

    def total(chi):
        return isp.simulate(RIG, isp.METAL * rod + chi * other, 1).e_sca_mea.sum()

    chi = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(total, chi, atol=1e-8)


def test_a_scene_without_metal_is_the_same_in_a_batch_with_it():
    disk = disk_coverage(RIG, 0.02)
    both = isp.simulate(RIG, np.stack([disk, isp.METAL * disk]), 2).e_sca_mea
    assert error(both[0], isp.simulate(RIG, disk + 0j, 2).e_sca_mea) < 1e-8
