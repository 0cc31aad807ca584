"""GMRES and its preconditioner, against dense solves and by counts of steps."""

import numpy as np
import pytest
import torch

import isp
from isp import progress
from isp.physics import gmres, krylov
from isp.physics.coarse import CoarseSolver
from isp.physics.operators import operators
from isp.scenes import disk_coverage


def error(ours, true):
    return float((ours - true).norm() / true.norm())


@pytest.fixture
def widths(monkeypatch):
    """Of the blocks to which the solver applies G_DOI."""
    seen, scatter = [], krylov.KrylovSolver._scatter
    monkeypatch.setattr(
        krylov.KrylovSolver, "_scatter", lambda self, y: seen.append(len(y)) or scatter(self, y)
    )
    return seen


def test_with_every_cosine_the_coarse_solve_is_exact():
    torch.manual_seed(0)
    chi, j = torch.randn(5, 8, dtype=torch.complex128), torch.randn(2, 5, 8, dtype=torch.complex128)
    ops = operators(isp.Geometry(1, 1, 8, [[2, 0]], [[2, 0]], background=2 + 1j), chi)
    y, x = np.divmod(np.arange(40), 8)
    g_doi = ops.kernel[y[:, None] - y + 7, x[:, None] - x + 7]
    exact = torch.linalg.solve(torch.eye(40) - g_doi * chi.flatten(), g_doi @ j.flatten(1).T).T
    field = CoarseSolver(ops.polarisation.g_doi(5, 8), chi, 1.5 * torch.pi)(j)
    assert error(field.flatten(1), exact) < 1e-10


def test_a_strong_object_takes_few_steps(widths):
    geometry = isp.Geometry(1, 4, 48, isp.ring(2, 5, start=20), isp.ring(9, 5))
    chi = torch.tensor(2 * disk_coverage(geometry, 1.8, (0.1, 0)), dtype=torch.complex64)
    chi[:9] = 0
    iterated, direct = (isp.simulate(geometry, chi, 1, s).j for s in ("krylov", "direct"))
    assert error(iterated, direct) < 2e-4
    assert len(widths) < 16


def test_a_weak_scene_takes_one_step_and_a_probe(widths):
    """It needs the slopes at the box's ends, and the residual that is added for free."""
    geometry, chi = isp.Geometry.paper(), torch.full((64, 64), 0.3)
    loose = isp.simulate(geometry, chi, 1, tolerance=2e-3).j
    assert widths == [36, 1]
    assert error(loose, isp.simulate(geometry, chi, 1).j) < 2e-3


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_gmres_with_dependent_and_faint_right_hand_sides(dtype):
    torch.manual_seed(0)
    matrix = torch.randn(150, 150, dtype=dtype) / 12
    rhs = torch.randn(9, 5, dtype=dtype) * torch.logspace(0, -4, 5) @ torch.randn(5, 150).to(dtype)
    rhs[0], tolerance, seen = 0, 1000 * torch.finfo(dtype).eps, set()
    y = gmres.block_gmres(lambda v: seen.add(len(v)) or v @ matrix, rhs.clone(), tolerance)
    assert error(y - y @ matrix, rhs) < 2 * tolerance and max(seen) == 5


def test_no_field_gives_no_current():
    assert not gmres.block_gmres(
        lambda v: v / 2, torch.zeros(3, 20, dtype=torch.cfloat), 1e-5
    ).any()


def test_a_restart_gains_only_what_is_missing(monkeypatch):
    asked, cycle = [], krylov.block_gmres

    def first_falls_short(apply, rhs, tolerance):
        asked.append(tolerance)
        return cycle(apply, rhs, tolerance) * (1 + 1e-3 * (len(asked) == 1))

    monkeypatch.setattr(krylov, "block_gmres", first_falls_short)
    isp.simulate(isp.Geometry.paper(pixels=16, size=0.1), torch.ones(16, 16), 1, "krylov")
    assert len(asked) == 2 and asked[1] > 100 * asked[0]


def test_a_long_solve_shows_its_residual(monkeypatch, capsys):
    for name in ("DELAY", "INTERVAL"):
        monkeypatch.setattr(progress, name, 1e-6)
    monkeypatch.setattr(gmres, "SHOWN_FROM", 0)
    isp.simulate(isp.Geometry.paper(pixels=16, size=0.1), torch.ones(16, 16), 1, "krylov")
    shown = capsys.readouterr().err
    assert "Simulating" in shown and "residual" in shown
