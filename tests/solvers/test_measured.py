"""Default settings on public data."""

import numpy as np
import pytest
import torch

import isp
from experiments.accuracy import tanks
from experiments.accuracy.cases import fresnel, rod_of, sides_of, wei_chen
from isp.metrics import score


def relative_error(result, chi):
    return score(torch.tensor(result.chi).cfloat(), torch.tensor(chi))["relative_error"].mean()


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        ("FoamDielExtTM", {"size": 0.3}, 0.061),
        ("FoamDielExtTM", {"size": 0.3, "frequencies": 3}, 0.09),
        ("FoamDielIntTM", {}, 0.08),
        ("FoamDielExtTE", {"size": 0.3}, 0.07),
    ],
)
def test_foam_targets(shared_data, name, options, limit):
    geometry, chi, data = fresnel(shared_data, name, **options)
    result = isp.reconstruct(geometry, data)
    assert relative_error(result, chi) < limit and result.trusted and result.converged


def test_the_off_centre_rod(shared_data):
    geometry, _, data = fresnel(shared_data, "dielTM_dec8f")
    result = isp.reconstruct(geometry, data)
    count, (x, y), eps_r = rod_of(geometry, result.chi[0])
    assert count == 1 and np.hypot(x, y - 0.03) < 0.006 and abs(eps_r - 3) < 0.5
    assert result.trusted


@pytest.mark.parametrize(
    ("name", "options", "change"),
    [
        ("FoamDielExtTM", {"frequencies": 3, "pixels": 32}, np.conj),
        ("FoamDielExtTM", {"frequencies": 3, "pixels": 32, "size": 0.08}, np.asarray),
    ],
)
def test_a_wrong_convention_and_a_small_domain_are_reported(shared_data, name, options, change):
    geometry, _, data = fresnel(shared_data, name, **options)
    assert not isp.reconstruct(geometry, change(data)).trusted


def test_the_metal_rectangle(shared_data):
    geometry, _, data = fresnel(shared_data, "rectTM_cent")
    result = isp.reconstruct(geometry, data[0])
    # One face lies on a column of cells' centres, so rounding decides that column.
    sides = pytest.approx([0.0127, 0.025], abs=1.5 * geometry.cell_size)
    assert sides_of(geometry, result.metal) == sides
    assert result.trusted


def test_a_spike_that_no_object_could_send_is_left_out(shared_data):
    geometry, _, data = fresnel(shared_data, "twodielTM_4f", frequencies=16, pixels=24)
    result = isp.reconstruct(geometry, data, "gauss_newton", iterations=1, hopping=False)
    assert result.left_out.flat[abs(data).argmax()] and "spike" in result.outliers[0]


def test_wei_and_chens_scenes(shared_data):
    geometry, chi, clean = wei_chen(shared_data, range(8))
    assert (
        relative_error(isp.reconstruct(geometry, isp.add_noise(geometry, clean, 26, seed=0)), chi)
        < 0.017
    )


def test_the_tank(shared_data):
    scans = tanks.measured(shared_data / "tank")
    found = tanks.scores(scans)
    assert found["error"] < 0.1 and found["trusted"] and found["peak"] < 0.003
