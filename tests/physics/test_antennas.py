"""Stand-ins and mirror images, against Hankel functions taken one by one and the exact series."""

import numpy as np
import pytest
import torch
from scipy.special import hankel1

import isp
from isp.physics import tm
from isp.physics.backprop import backpropagate
from isp.physics.operators import Operators, operators
from isp.scenes import disk_coverage

RNG = np.random.default_rng(5)
SCATTERED = isp.ring(400, 1, start=0.2) * RNG.uniform(0.72, 4, (400, 1))  # some are too near
MANY = isp.Geometry(1, 1, 12, isp.ring(3, 2), SCATTERED, mask=RNG.random((3, 400)) < 0.9)
EACH_POLARISATION = pytest.mark.parametrize("polarisation", ["TM", "TE"])


def error(ours, true):
    return np.linalg.norm(np.asarray(ours) - np.asarray(true)) / np.linalg.norm(true)


def exact_rows(geometry):
    """G_mea, (R, C N N)."""
    at_x, at_y = geometry.receivers.T[..., None, None]
    x, y = np.broadcast_arrays(geometry.axis - at_x, geometry.axis[:, None] - at_y)
    k, r = geometry.wavenumber, np.hypot(x, y)
    if geometry.polarisation == "TM":
        rows = hankel1(0, k * r)
    else:
        rows = (hankel1(1, k * r) / r)[:, None] * np.stack([-y, x], 1)
    return 0.25j * (k * geometry.cell_size) ** 2 * rows.reshape(len(r), -1)


@EACH_POLARISATION
@pytest.mark.parametrize("changes", [{}, {"background": 9 + 1j}, {"wavelength": 1e4}])
@pytest.mark.parametrize(("dtype", "limit"), [(torch.complex64, 2e-6), (torch.complex128, 1e-12)])
def test_every_receiver_is_right_from_fewer(polarisation, changes, dtype, limit):
    geometry = MANY.replace(polarisation=polarisation, **changes)
    ops = operators(geometry, torch.empty(0, dtype=dtype))
    assert len(ops.flat(ops.receivers.basis)) < 400
    assert max(map(error, ops.flat(ops.receiver_rows), exact_rows(geometry))) < limit


@EACH_POLARISATION
def test_mirror_images_share_their_hankel_functions(polarisation, monkeypatch):
    antennas, calls = isp.ring(16, 2, start=11.25), []
    geometry = isp.Geometry(1, 1, 7, antennas, antennas, polarisation=polarisation)
    kind = type(operators(geometry).polarisation)
    radial = kind.radial
    monkeypatch.setattr(kind, "radial", lambda *given: calls.append(1) or radial(*given))
    ops = Operators(geometry, torch.complex128, torch.device("cpu"))
    assert len(calls) == 2
    assert error(ops.flat(ops.receiver_rows), exact_rows(geometry)) < 1e-12
    assert error(ops.e_inc * tm.quadrature(geometry)[0] / 0.25j, ops.receiver_rows) < 1e-12


@EACH_POLARISATION
def test_products_need_no_rows(polarisation):
    geometry = MANY.replace(polarisation=polarisation)
    ops = Operators(geometry, torch.complex128, torch.device("cpu"))
    torch.manual_seed(0)
    rows, j = torch.tensor(exact_rows(geometry)), torch.randn_like(ops.e_inc)
    data, (basis, modes) = ops.g_mea(j), ops.receiver_modes
    assert error(data, ops.flat(j) @ rows.T * ops.mask) < 1e-12
    assert error(basis @ modes, rows) < 1e-3
    assert error(basis.mH @ basis, np.eye(len(modes))) < 1e-9
    back = ops.unflat(data @ rows.conj())
    assert error(ops.g_mea_adjoint(data), back) < 1e-12
    assert error(ops.adjoint_rows, rows.conj_physical()) < 1e-12

    echo = ops.g_mea(back)
    gamma = torch.linalg.vecdot(echo, data) / echo.norm(dim=1) ** 2
    j = ops.unflat(gamma[:, None] * ops.flat(back))
    field = ops.e_inc + ops.g_doi(j)
    expected = (j * field.conj()).sum(0) / field.abs().square().sum(0)
    assert error(backpropagate(ops, data), expected) < 1e-9
    assert "fields" not in vars(ops.receivers)


@EACH_POLARISATION
@pytest.mark.parametrize("name", ["sources", "plane_waves"])
def test_many_sources_take_few_solves(polarisation, name):
    values = {"sources": SCATTERED, "plane_waves": np.linspace(3, 290, 400) ** 1.03}[name]
    common = {"receivers": isp.ring(5, 2), "polarisation": polarisation, "amplitude": 2j}
    many, few = (isp.Geometry(1, 1, 20, **{name: v}, **common) for v in (values, values[::57]))
    chi = torch.tensor(0.5 * disk_coverage(many, 0.3), dtype=torch.float32, requires_grad=True)
    ours, theirs = isp.simulate(many, chi, 2), isp.simulate(few, chi, 2)
    assert operators(many).sources.weights.shape[1] < 200
    assert error(ours.e_sca_mea.detach(), isp.disk_series(many, 0.3, 1.5)) < 0.03
    assert error(ours.e_tot[::57].detach(), theirs.e_tot.detach()) < 1e-4
    sums = ours.e_sca_mea[::57].abs().sum(), theirs.e_sca_mea.abs().sum()
    assert error(*(torch.autograd.grad(total, chi)[0] for total in sums)) < 1e-3


def test_the_weakest_data_of_many_antennas_in_a_lossy_liquid_are_right():
    antennas = isp.ring(150, 0.2)
    tank = isp.Geometry(0.3, 0.2, 16, antennas, antennas, background=20 + 60j)
    chi = 0.3 * np.ones((16, 16))
    single, double = (
        isp.simulate(tank, chi.astype(kind), 1, solver="direct").e_sca_mea
        for kind in (np.complex64, np.complex128)
    )
    assert abs(single / double - 1).max() < 1e-3
