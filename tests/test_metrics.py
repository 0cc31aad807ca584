from functools import partial

import numpy as np
import pytest
import torch
from scipy import ndimage

import isp
from isp.metrics import score, summarise


def ssim(a, b):
    """Wang et al., with a data range of 1."""
    mean = partial(ndimage.gaussian_filter, sigma=1.5, radius=5, mode="mirror")
    u, v = mean(a), mean(b)
    covariance, variances = mean(a * b) - u * v, mean(a * a + b * b) - u * u - v * v
    brightness = (2 * u * v + 1e-4) / (u * u + v * v + 1e-4)
    return np.mean(brightness * (2 * covariance + 9e-4) / (variances + 9e-4))


@pytest.mark.parametrize(("count", "side"), [(1, 6), (2, 17), (3, 32)])
def test_each_scene_is_scored_by_itself(count, side):
    rng, shape = np.random.default_rng(0), (count, side, side)
    chi = (rng.random(shape) + 0.3j * rng.random(shape)) * 3 ** np.arange(count)[:, None, None]
    error = 0.2 * rng.normal(size=shape) + 0.1j
    scores = score(torch.tensor(chi + error).cfloat(), torch.tensor(chi).cfloat())
    expected = {
        "mse": np.mean(np.abs(error) ** 2, (1, 2)),
        "ssim": [ssim(a.real, b.real) for a, b in zip(chi + error, chi, strict=True)],
        "relative_error": np.linalg.norm(error, axis=(1, 2)) / np.linalg.norm(1 + chi, axis=(1, 2)),
    }
    for name, values in expected.items():
        assert scores[name].shape == (count,)
        np.testing.assert_allclose(scores[name], values, rtol=1e-4)


def test_empty_scenes_score_perfectly():
    air = torch.zeros(1, 8, 8, dtype=torch.complex64)
    assert [float(value) for value in score(air, air).values()] == [0, 1, 0]


def test_a_grid_too_small_for_ssim_is_refused():
    with pytest.raises(ValueError, match="at least 6, got 5"):
        score(*torch.zeros(2, 1, 5, 5, dtype=torch.complex64))


def test_statistics():
    # Student's t for three degrees of freedom is 3.182.
    expected = {"mean": 4, "median": 2.5, "std": 4.0825, "ci95": 6.496, "min": 1, "max": 10}
    assert summarise([1, 2, 3, 10]) == pytest.approx(expected, rel=1e-3)
    assert summarise([7]) == {"mean": 7, "median": 7, "std": 0, "ci95": 0, "min": 7, "max": 7}


def test_the_public_score_takes_numpy_with_any_leading_axes():
    chi = np.random.default_rng(0).random((2, 3, 8, 8))
    assert isp.score(chi + 0.5, chi)["mse"] == pytest.approx(np.full((2, 3), 0.25))
    assert isp.score(chi[0, 0], torch.tensor(chi[0, 0]).cfloat())["ssim"] == pytest.approx(1)
    with pytest.raises(ValueError, match=r"one shape .* \(3, 8, 8\) and \(2, 3, 8, 8\)"):
        isp.score(chi[0], chi)
