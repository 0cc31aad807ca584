"""Imaging in TE polarisation, and from magnitudes alone."""

import numpy as np
import pytest

import isp
from isp.scenes import disk_coverage

TM = isp.Geometry(0.1, 0.16, 24, isp.ring(12, 0.3), isp.ring(24, 0.35))
TE = TM.replace(polarisation="TE")
CENTRE = (0.01, -0.005)
CHI = disk_coverage(TM, 0.03, CENTRE)


def measured(geometry, snr=30, eps_r=2):
    return isp.add_noise(geometry, isp.disk_series(geometry, 0.03, eps_r, CENTRE), snr, seed=0)


def magnitudes(geometry, snr=30):
    return abs(isp.total_field(geometry, measured(geometry, snr)))


def error(result):
    return np.linalg.norm(result.chi - CHI) / np.linalg.norm(CHI)


@pytest.mark.parametrize(("method", "limit"), [("auto", 0.2), ("csi", 0.45), ("bp", 0.95)])
def test_solvers_image_in_te(method, limit):
    result = isp.reconstruct(TE, measured(TE), method)
    assert error(result) < limit and (method != "auto" or result.trusted)


@pytest.mark.parametrize("eps_r", [1.2, 2])
@pytest.mark.parametrize(("true", "assumed"), [(TE, TM), (TM, TE)], ids=["TE as TM", "TM as TE"])
def test_a_wrong_polarisation_is_doubted_and_named(true, assumed, eps_r):
    if true == TE and eps_r == 2:  # which one frequency hardly shows
        true, assumed = (rig.replace(wavelength=[0.15, 0.1]) for rig in (true, assumed))
    result = isp.reconstruct(assumed, measured(true, eps_r=eps_r))
    assert f"polarisation={true.polarisation}" in " ".join(result.doubts[0])


@pytest.mark.parametrize("geometry", [TM, TE], ids=["TM", "TE"])
def test_magnitudes_give_the_image_nearly_as_well(geometry):
    result = isp.reconstruct(geometry, magnitudes(geometry), phaseless=True)
    assert error(result) < 1.5 * error(isp.reconstruct(geometry, measured(geometry)))
    assert result.trusted


@pytest.mark.parametrize("snr", [15, 25])
def test_the_noise_of_magnitudes_is_estimated(snr):
    result = isp.reconstruct(TM, magnitudes(TM, snr), phaseless=True)
    noisy, clean = (magnitudes(TM, level) for level in (snr, 200))
    empty = abs(isp.total_field(TM, np.zeros(TM.data_shape)))
    assert result.noise == pytest.approx(
        np.linalg.norm(noisy - clean) / np.linalg.norm(noisy - empty), rel=0.25
    )


def test_magnitudes_of_antennas_out_of_order_are_doubted():
    shuffled = magnitudes(TM)[:, np.random.default_rng(0).permutation(24)]
    assert not isp.reconstruct(TM, shuffled, "gauss_newton", phaseless=True).trusted


@pytest.mark.parametrize("method", ["csi", "som", "cie"])
def test_a_method_that_needs_the_phase_says_so(method):
    with pytest.raises(ValueError, match="needs the phase"):
        isp.reconstruct(TM, magnitudes(TM), method, phaseless=True)


@pytest.mark.parametrize("method", ["network", "hybrid"])
def test_the_shipped_weights_refuse_te(method):
    paper = isp.Geometry.paper().replace(polarisation="TE")
    with pytest.raises(ValueError, match="polarisation"):
        isp.reconstruct(paper, np.ones((36, 36)), method)
