import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import isp
from isp.physics.noise import noise_level
from isp.physics.operators import operators
from isp.solvers.prior import differences, differences_adjoint

MASK = np.arange(60).reshape(3, 20) % 7 > 0
GEOMETRY = isp.Geometry(1, 1.2, 9, isp.ring(3, 2), isp.ring(20, 2), mask=MASK, background=2 + 0.2j)


def random(*shape):
    return torch.randn(shape, dtype=torch.complex128)


@pytest.mark.parametrize("polarisation", ["TM", "TE"])
@given(st.integers(0, 10**6))
def test_every_adjoint(polarisation, seed):
    torch.manual_seed(seed)
    ops = operators(GEOMETRY.replace(polarisation=polarisation), random(1))
    for apply, adjoint, x in [
        (ops.g_doi, ops.g_doi_adjoint, random(*ops.e_inc.shape)),
        (ops.g_mea, ops.g_mea_adjoint, random(*ops.e_inc.shape)),
        (differences, differences_adjoint, random(9, 9, 2)),
    ]:
        y = random(*apply(x).shape) * (apply(x) != 0)
        assert complex((apply(x) * y.conj()).sum()) == pytest.approx(
            complex((x * adjoint(y).conj()).sum())
        )


def test_noise_is_fresh_at_each_call_unless_it_has_a_seed():
    draws = [isp.add_noise(GEOMETRY, np.ones((3, 20)), 10)[0, 1] for _ in range(200)]
    assert np.var(draws) == pytest.approx(0.1, rel=0.5)


def test_each_frequency_has_its_own_level_and_each_scene_its_own_noise():
    geometry = GEOMETRY.replace(wavelength=[1, 2], mask=None)
    clean = np.ones((30, 2, 3, 20)) * np.array([1, 1e3])[:, None, None]
    noisy = isp.add_noise(geometry, clean, 20, seed=0)
    assert np.std(noisy - clean, (0, 2, 3)) == pytest.approx([0.1, 100], rel=0.05)
    assert np.array_equal(isp.add_noise(geometry, clean[5:], 20, seed=0, first=5), noisy[5:])


def test_noise_is_circular_at_each_scenes_own_level():
    clean = (np.ones((400, 3, 20)) * np.logspace(-9, 9, 400)[:, None, None] * MASK).astype(complex)
    noisy = isp.add_noise(GEOMETRY, clean, 10, seed=3)
    noise = (noisy - clean)[:, MASK] / clean[:, MASK]
    assert np.mean(np.abs(noise) ** 2) == pytest.approx(0.1, rel=0.03)
    assert abs(np.mean(noise**2)) < 0.003
    assert not noisy[:, ~MASK].any()
    assert np.array_equal(isp.add_noise(GEOMETRY, np.where(MASK, clean, np.nan), 10, 3), noisy)
    assert np.array_equal(isp.add_noise(GEOMETRY, clean[5:], 10, seed=3, first=5), noisy[5:])
    assert not np.array_equal(isp.add_noise(GEOMETRY, clean, 10, seed=4), noisy)


@pytest.mark.parametrize("snr", [5, 20])
@pytest.mark.parametrize(
    "geometry",
    [
        isp.Geometry.paper(),
        isp.Geometry(
            1,
            1.2,
            24,
            isp.ring(6, 2),
            isp.ring(120, 3),
            mask=np.arange(720).reshape(6, -1) % 50 > 9,
        ),
    ],
)
def test_noise_is_estimated_from_the_data(geometry, snr):
    data = torch.tensor(
        isp.add_noise(geometry, isp.disk_series(geometry, geometry.size / 4, 2), snr, seed=0)
    )
    ops = operators(geometry, data)
    assert noise_level(ops, data[None]) == pytest.approx(noise_level(ops, data[None], snr), rel=0.1)


def test_no_redundancy_gives_no_estimate():
    geometry = isp.Geometry(1, 3, 16, isp.ring(4, 5, start=10), isp.ring(6, 5))
    assert noise_level(operators(geometry), random(1, 4, 6)).isnan()


def test_operators_are_kept_only_up_to_a_size(monkeypatch):
    assert operators(GEOMETRY) is operators(GEOMETRY.replace())
    monkeypatch.setattr("isp.physics.operators.KEPT_BYTES", 0)
    isp.reconstruct(GEOMETRY, np.ones((3, 20)), "bp")
    first = weakref.ref(operators(GEOMETRY))
    operators(GEOMETRY.replace(pixels=8))
    assert first() is None
