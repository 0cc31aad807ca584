"""The shipped corrector, on rigs that it has not met."""

from itertools import islice

import numpy as np
import pytest
import torch

import isp
from isp.scenes import Digits, disk_coverage, draw
from isp.solvers import Auto, Hybrid, starts
from isp.solvers.base import Problem
from isp.solvers.correction import SHIPPED_CORRECTOR, corrections, shipped_corrector
from tests.forked import RIG

PAPER = isp.Geometry.paper()
SPARSE = PAPER.replace(sources=isp.ring(24, 0.45, start=4), receivers=isp.ring(48, 0.6), mask=None)
# The same sizes in wavelengths, in another medium and on another grid, lit by plane waves.
OTHER = isp.Geometry(
    *(0.3, 0.84, 72, None, isp.ring(44, 1.5)),
    plane_waves=np.arange(30) * 12,
    background=4,
    mask=np.random.default_rng(0).random((30, 44)) < 0.9,
)
SMALL = isp.Geometry(0.1, 0.2, 32, isp.ring(16, 0.5), isp.ring(24, 0.4))


def digit(geometry, index=0, eps_r=(3, 3.5)):
    chi = torch.tensor(draw(Digits(eps_r), geometry, "val", index))
    return chi, isp.add_noise(geometry, isp.simulate(geometry, chi, 1).e_sca_mea, 20, seed=0)


def error(found, chi):
    return float(np.linalg.norm(found - chi) / np.linalg.norm(chi))


def test_its_rounds_mend_its_first_guess():
    chi, data = digit(SPARSE, eps_r=(4, 4.2))
    (scene,) = Problem.of(isp.Physics(SPARSE), data[None], None).scenes()
    (first, _), *_, (last, _) = islice(corrections(shipped_corrector(), scene), 12)
    assert error(last, chi) < 0.6 * error(first, chi)


@pytest.mark.parametrize("geometry", [SPARSE, OTHER], ids=["sparse", "other"])
def test_the_default_recovers_a_strong_digit_on_another_rig(geometry):
    chi, data = digit(geometry)
    result = isp.reconstruct(geometry, data)
    assert error(result.chi, chi) < 0.12 and result.trusted


def test_on_a_small_domain_it_is_a_start_that_the_data_judge(monkeypatch):
    chi = 2 * disk_coverage(SMALL, 0.04, (0.02, 0))
    data = isp.add_noise(SMALL, isp.disk_series(SMALL, 0.04, 3, (0.02, 0)), 25, seed=0)
    monkeypatch.setattr("isp.solvers.auto.ALL", [starts.empty])
    assert Auto().hybrid(SMALL) is None and error(isp.reconstruct(SMALL, data).chi, chi) > 0.5
    monkeypatch.setattr("isp.solvers.auto.ALL", starts.ALL[:2])
    assert error(isp.reconstruct(SMALL, data).chi, chi) < 0.15
    alone = isp.reconstruct(SMALL, data, "network", checkpoint=SHIPPED_CORRECTOR)
    assert error(alone.chi, chi) < 0.35


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size": 0.5}, "6.6 wavelengths wide, not 0.9 to 5.6"),
        ({"phaseless": True}, "with phase"),
        ({"sources": isp.ring(4, 0.75), "mask": None}, "at least 8 sources"),
    ],
)
def test_a_rig_that_it_cannot_serve_is_named(changes, cause):
    geometry = PAPER.replace(**changes)
    assert Auto().hybrid(geometry) is None
    with pytest.raises(ValueError, match=cause):
        isp.reconstruct(geometry, np.ones(geometry.data_shape), "hybrid")


def test_no_field_gives_no_image():
    nothing = np.zeros(SMALL.data_shape)
    assert not isp.reconstruct(SMALL, nothing, "network", checkpoint=SHIPPED_CORRECTOR).chi.any()


def test_on_a_sparse_rig_a_fit_does_not_vouch_for_the_hybrids_image():
    antennas = isp.ring(8, 0.6)
    sparse = SMALL.replace(sources=antennas, receivers=antennas, mask=None)
    for geometry, sure in ((SMALL, True), (sparse.replace(size=0.24), False)):
        data = torch.tensor(isp.disk_series(geometry, 0.03, 1.8)).cfloat()[None]
        solution = Hybrid()(isp.Physics(geometry), data, 20)
        assert solution.misfit < 0.11 and (solution.findings[0] is not None) == sure
    assert Auto().hybrid(sparse.replace(size=0.5)) is None and Auto().hybrid(PAPER)


def test_a_users_start_is_tried_though_the_hybrid_explains_the_data(monkeypatch):
    asked, (chi, data) = [], digit(PAPER)
    monkeypatch.setattr("isp.solvers.auto.empty", lambda m: asked.append(1) or starts.given(chi)(m))
    assert error(isp.reconstruct(PAPER, data, start=1 + chi).chi, chi) < 0.1 and asked


def test_in_a_dispersive_background_the_hybrids_object_keeps_its_permittivity():
    band = SMALL.replace(wavelength=[0.16, 0.15, 0.14], background=[2, 2.3, 2.6], mask=None)
    data = np.stack([isp.disk_series(single, 0.04, 4) for single in band.per_frequency])
    result = isp.reconstruct(band, data, "hybrid", snr=30, attempts=2)
    assert result.spectrum[:, 16, 16].real == pytest.approx([4] * 3, rel=0.05)


def test_a_checkpoint_survives_a_dead_antenna_on_a_rig_that_the_corrector_cannot_serve(trained):
    data = isp.disk_series(RIG, 0.03, 2.5)
    (scene,) = Problem.of(isp.Physics(RIG), torch.tensor(data).cfloat()[None], None).scenes()
    dead = torch.zeros(RIG.data_shape, dtype=torch.bool)
    dead[:, 3] = True
    assert Hybrid(trained / "model.ckpt").solve(scene.without(dead)).chi.any()
