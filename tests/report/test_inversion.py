import numpy as np
import pytest
import torch

import isp
from isp.report import profile
from isp.report.inversion import inversion
from isp.solvers import Solution
from tests.lab import tank

RIG = tank()
X, Y = np.meshgrid(RIG.axis, RIG.axis)
ROD = np.hypot(X - 0.02, Y + 0.02) < 0.012
ENDS = np.array([[-0.04, 0.04], [0.04, -0.04]])
SIEMENS = 0.0556325  # S/m for each unit of Im eps_r, at 1 GHz


def picture(image, name="eps_r", metal=False):
    """The three maps' images, and the profile's two axes."""
    points, values = profile.along(ENDS, np.where(metal, np.nan, image), RIG)
    arrays = {name: image, "metal": ROD & metal, "std": 0 * X, "frequency": 1e9}
    axes = inversion(arrays | {"profile_points": points, "profile": values}, RIG, "", []).axes
    return [ax.images[0] for ax in axes[:3]], (axes[3], axes[-1])


def test_a_profile_is_exact_on_a_plane():
    ends = profile.ends_of([-0.04, 0.01, 0.03, -0.02], RIG)
    points, values = profile.along(ends, 3 + 20 * X + 7j * Y, RIG)
    np.testing.assert_allclose(points[[0, -1]], [[-0.04, 0.01], [0.03, -0.02]])
    np.testing.assert_allclose(values, 3 + points @ [20, 7j])


def test_the_default_cut_runs_through_the_centre_and_the_target():
    ends = profile.through_peak(np.exp(-(np.hypot(X - 0.034, Y + 0.016) ** 2) / 1e-4), RIG)
    assert ends[1, 1] / ends[1, 0] == pytest.approx(-0.016 / 0.034, abs=0.03)
    assert np.array_equal(ends[0], -ends[1]) and ends[1, 0] == RIG.axis[-1]


def test_the_default_cut_does_not_graze_a_plateau():
    plateau = (np.hypot(X - 0.025, Y) < 0.02) * (1 + 2 * Y)
    assert abs(profile.through_peak(plateau, RIG)[:, 1]).max() < 0.002


def test_the_default_profile_crosses_a_tumour_in_fat():
    chi = torch.tensor(np.where(ROD, 1.2, -0.75 * (np.hypot(X, Y) < 0.045))).cfloat()
    result = isp.reconstruct(RIG, np.ones(RIG.data_shape), lambda *_: Solution(chi[None]))
    points, _ = result.profile()
    assert np.hypot(*(points - [0.02, -0.02]).T).min() < 0.003


@pytest.mark.parametrize("cut", [[0, 0, 0, 0], [0, 0, 0.01], [-40, 0, 40, 0]])
def test_a_bad_cut_is_refused(cut):
    with pytest.raises(ValueError, match="cut"):
        profile.ends_of(cut, RIG)


def test_the_picture_shows_permittivity_and_conductivity():
    images, curves = picture(np.where(ROD, 14 + 4j, 10 + 2j))
    assert images[0].get_clim() == (10, 14)
    np.testing.assert_allclose(images[1].get_array(), np.where(ROD, 4, 2) * SIEMENS, rtol=1e-5)
    assert [ax.lines[0].get_ydata().max() for ax in curves] == pytest.approx([14, 4 * SIEMENS])


def test_a_change_is_labelled_so_and_has_zero_in_the_middle():
    images, curves = picture(np.where(ROD, -2 + 1j, 0), "change")
    assert images[0].get_clim() == (-2, 2)
    labels = [image.axes.get_title() for image in images] + [ax.get_ylabel() for ax in curves]
    assert all("change" in label.lower() for label in labels)


def test_metal_is_marked_and_ripples_beside_it_are_not_magnified():
    images, curves = picture(np.where(ROD, isp.METAL, 10 + 2j + 1e-3 * X), metal=ROD)
    assert all(np.array_equal(image.get_array().mask, ROD) for image in images)
    assert images[0].axes.get_legend().texts[0].get_text() == "metal"
    assert np.ptp(images[0].get_clim()) > 1 and np.ptp(curves[0].get_ylim()) > 0.1
    assert all(np.isnan(ax.lines[0].get_ydata()).any() for ax in curves) and curves[0].collections
