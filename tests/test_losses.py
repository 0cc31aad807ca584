import numpy as np
import pytest
import torch

import isp
from isp.losses import Batch, ContrastLoss, CurrentLoss, FieldLoss
from isp.physics.operators import operators
from tests.forked import RIG

LOSSES = {"contrast": ContrastLoss, "current": CurrentLoss, "field": FieldLoss}


def truth(geometry, chi):
    fields = isp.simulate(geometry, chi, 1)
    intensity = fields.e_tot.abs().square().sum(1)
    return Batch(operators(geometry, chi), chi, intensity, fields.j, fields.e_tot, fields.e_sca_doi)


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


@pytest.mark.parametrize("loss", LOSSES.values())
def test_the_truth_has_no_loss(loss):
    batch = truth(RIG, maps(0))
    assert loss()(batch.chi, batch).objective < 1e-8 * loss()(maps(1), batch).objective


@pytest.mark.parametrize("loss", [ContrastLoss(), CurrentLoss(), FieldLoss(), FieldLoss(False)])
def test_an_all_air_batch_still_pulls_towards_air(loss):
    chi_hat = maps(1).requires_grad_()
    objective, terms = loss(chi_hat, truth(RIG, 0 * maps(0)))
    objective.backward()
    assert all(term.isfinite() for term in terms.values())
    assert (chi_hat.grad.conj() * chi_hat).real.sum() > 0


@pytest.mark.parametrize("loss", [CurrentLoss(), FieldLoss(), CurrentLoss(False), FieldLoss(False)])
@pytest.mark.parametrize("amplitude", [1e-12, 3000j, 1e12])
def test_the_objective_ignores_the_amplitude(loss, amplitude):
    unit, scaled = (truth(RIG.replace(amplitude=a), maps(0)) for a in (1, amplitude))
    torch.testing.assert_close(loss(maps(1), scaled)[0], loss(maps(1), unit)[0], rtol=1e-3, atol=0)
