import numpy as np
import pytest
import torch
from scipy.special import hankel1, jv

import isp
from isp.losses import Batch, ContrastLoss, CurrentLoss, FieldLoss, MeasurementLoss, RootLoss
from tests.forked import RIG

LOSSES = {"contrast": ContrastLoss, "current": CurrentLoss, "field": FieldLoss}


def truth(geometry, chi):
    fields = isp.simulate(geometry, chi, 1)
    intensity = fields.e_tot.abs().square().flatten(1, -3).sum(1)
    volumes = fields.j, fields.e_tot, fields.e_sca_doi
    return Batch(isp.Physics(geometry, chi), fields.e_sca_mea, chi, intensity, *volumes)


def maps(seed):
    return torch.rand(3, 16, 16, dtype=torch.complex64, generator=torch.manual_seed(seed)) / 2


@pytest.mark.parametrize("kernel", ["richmond", "corrected"])
def test_equal_the_reference(shared_data, kernel):
    reference = np.load(shared_data / "reference.npz")
    chi, chi_hat = (torch.tensor(reference[name]).cfloat() for name in ("chi", "chi_hat"))
    batch = truth(isp.Geometry.paper(kernel=kernel), chi)
    for name, loss in LOSSES.items():
        total = float(loss()(chi_hat, batch).terms["total"])
        assert total == pytest.approx(reference[f"{kernel}_loss_{name}"], rel=1e-4)


def test_under_the_root_loss_a_near_miss_pulls_as_hard_as_a_failure():
    batch = Batch(isp.Physics(RIG), torch.zeros(2, 4, 8), torch.zeros(2, 16, 16) + 0j)
    chi_hat = (torch.tensor([0.3, 3j])[:, None, None] * torch.ones(16, 16)).requires_grad_()
    objective = RootLoss(floor=0.001)(chi_hat, batch).objective
    near, far = torch.autograd.grad(objective, chi_hat)[0].abs().mean((1, 2))
    assert objective.item() == pytest.approx(1.65, rel=1e-3) and 0.99 < near / far < 1


def dense(geometry):
    """Richmond's G_DOI, G_mea and E_inc as matrices, written apart from the package."""
    k, a = 2 * np.pi / geometry.wavelength, geometry.cell_size / np.sqrt(np.pi)
    cells = (geometry.axis + 1j * geometry.axis[:, None]).ravel()
    sources, receivers = (xy @ [1, 1j] for xy in (geometry.sources, geometry.receivers))
    c, apart = 0.5j * np.pi * k * a, abs(cells[:, None] - cells)
    g_doi = c * jv(1, k * a) * hankel1(0, k * (apart + np.eye(len(cells))))
    np.fill_diagonal(g_doi, c * hankel1(1, k * a) - 1)
    g_mea = c * jv(1, k * a) * hankel1(0, k * abs(receivers[:, None] - cells))
    return g_doi, g_mea, 0.25j * hankel1(0, k * abs(cells[:, None] - sources))


def by_hand(geometry, chi, chi_hat):
    """Each loss's terms and objective, for maps (B, cells), summed over the frequencies."""
    sums = dict.fromkeys(("current", "j", "field", "e_sca", "data", "sensitivity"), 0)
    for g_doi, g_mea, e_inc in map(dense, geometry.per_frequency):
        sums["sensitivity"] += np.mean(np.sum(abs(g_mea) ** 2, 0) * np.sum(abs(e_inc) ** 2, 1))
        for true, guess in zip(chi[..., None], chi_hat[..., None], strict=True):
            e_tot, e_hat = (
                np.linalg.solve(np.eye(len(x)) - g_doi * x.T, e_inc) for x in (true, guess)
            )
            for name, values in {
                "j": true * e_tot,
                "current": (true - guess) * e_tot,
                "e_sca": e_tot - e_inc,
                "field": e_tot - e_inc - g_doi @ (guess * e_tot),
                "data": g_mea @ (true * e_tot - guess * e_hat),
            }.items():
                sums[name] += np.sum(abs(values) ** 2)
    contrast, size = np.sum(abs(chi - chi_hat) ** 2), np.sum(abs(chi) ** 2)

    def expected(physics, beta, scale):
        total = physics / 2 + beta * contrast
        return {"physics": physics / 2, "total": total, "objective": total / scale / len(chi)}

    current, field, s = 2 * sums["j"] / size, 2 * sums["e_sca"] / size, sums["sensitivity"]
    return [
        (ContrastLoss(), {"total": contrast, "objective": contrast / len(chi)}),
        (CurrentLoss(), expected(sums["current"], current, current)),
        (FieldLoss(), expected(sums["field"], field, field)),
        (MeasurementLoss(), expected(sums["data"], 0, s)),
        (MeasurementLoss(truth_weight=3, faint=0), expected(sums["data"], 3 * s, s)),
    ]


@pytest.mark.parametrize("wavelength", [0.075, [0.075, 0.12]])
def test_each_loss_has_the_value_of_its_equation(wavelength):
    geometry, chi, chi_hat = RIG.replace(wavelength=wavelength, kernel="richmond"), maps(0), maps(1)
    batch = truth(geometry, chi)
    for loss, expected in by_hand(geometry, chi.flatten(1).numpy(), chi_hat.flatten(1).numpy()):
        objective, terms = loss(chi_hat, batch)
        found = {name: float(terms.get(name, objective)) for name in expected}
        assert found == pytest.approx(expected, rel=2e-3), loss


def test_the_measurement_loss_has_the_gradient_of_the_full_forward_model():
    batch, chi_hat = truth(RIG, maps(0)), maps(1).requires_grad_()
    exact = (isp.simulate(RIG, chi_hat, 1).e_sca_mea - batch.e_sca_mea).abs().square().sum() / 2
    ours = MeasurementLoss(faint=0)(chi_hat, batch).terms["total"]
    ours, exact = (torch.autograd.grad(value, chi_hat)[0] for value in (ours, exact))
    assert (ours - exact).norm() < 2e-3 * exact.norm()


def test_faint_cells_still_scatter():
    chi = maps(0)[0] / 10
    chi[6:10, 6:10] = 1
    physics = isp.Physics(RIG)
    exact, strong_alone = (physics.solve(x).data for x in (chi, chi * (chi.abs() > 0.5)))
    error = MeasurementLoss().predicted(chi, physics) - exact
    assert error.norm() < 0.1 * (strong_alone - exact).norm()


def test_only_the_measurement_loss_does_without_the_truth():
    known = truth(RIG, maps(0))
    unknown = Batch(known.physics, known.e_sca_mea)
    assert MeasurementLoss()(maps(1), unknown)[0] == MeasurementLoss()(maps(1), known)[0]
    for loss in (ContrastLoss(), MeasurementLoss(truth_weight=1)):
        with pytest.raises(ValueError, match=r"use loss=measurement, with loss\.truth_weight=0"):
            loss(maps(1), unknown)


def test_current_loss_and_its_gradient_are_those_of_14b():
    batch, chi_hat = truth(RIG, maps(0)), maps(1).requires_grad_()
    beta = 2 * batch.j.norm() ** 2 / batch.chi.norm() ** 2
    physics = (batch.j - batch.e_tot * chi_hat[:, None]).norm() ** 2 / 2
    expected = (physics + beta * (batch.chi - chi_hat).norm() ** 2) / beta / 3
    objective, terms = CurrentLoss()(chi_hat, batch)
    torch.testing.assert_close(
        (objective, terms["beta"], terms["physics"]), (expected, beta, physics), rtol=1e-4, atol=0
    )
    torch.testing.assert_close(*(torch.autograd.grad(v, chi_hat) for v in (objective, expected)))


@pytest.mark.parametrize("loss", [*LOSSES.values(), MeasurementLoss])
def test_the_truth_has_no_loss(loss):
    batch = truth(RIG, maps(0))
    share = 1e-6 if loss is MeasurementLoss else 1e-8  # its solves stop at a residual of 1e-3
    assert loss()(batch.chi, batch).objective < share * loss()(maps(1), batch).objective


@pytest.mark.parametrize(
    "loss", [ContrastLoss(), CurrentLoss(), FieldLoss(), FieldLoss(False), MeasurementLoss()]
)
def test_an_all_air_batch_still_pulls_towards_air(loss):
    chi_hat = maps(1).requires_grad_()
    objective, terms = loss(chi_hat, truth(RIG, 0 * maps(0)))
    objective.backward()
    assert all(term.isfinite() for term in terms.values())
    assert (chi_hat.grad.conj() * chi_hat).real.sum() > 0


@pytest.mark.parametrize(
    "loss", [CurrentLoss(), FieldLoss(), CurrentLoss(False), FieldLoss(False), MeasurementLoss(2)]
)
@pytest.mark.parametrize("amplitude", [1e-12, 3000j, 1e12])
def test_the_objective_ignores_the_amplitude(loss, amplitude):
    unit, scaled = (truth(RIG.replace(amplitude=a), maps(0)) for a in (1, amplitude))
    torch.testing.assert_close(loss(maps(1), scaled)[0], loss(maps(1), unit)[0], rtol=1e-3, atol=0)
