"""For each method and each stage, a case that goes wrong without it."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

import isp
from isp.scenes import Digits, disk_coverage, draw
from isp.solvers import Hybrid, starts
from isp.solvers.hybrid import _widened
from isp.solvers.optimisers import conjugate_gradients, fista, largest_eigenvalue

RIG = isp.Geometry(1.0, 2.0, 24, isp.ring(12, 3.0, start=5), isp.ring(40, 3.5))
PAPER = isp.Geometry.paper()


def disk(eps_r, radius=0.4, snr=30, geometry=RIG, centre=(0.3, -0.2)):
    """A geometry, data from the exact series, and the truth."""
    data = isp.add_noise(geometry, isp.disk_series(geometry, radius, eps_r, centre), snr, seed=0)
    return geometry, data, (eps_r - 1) * disk_coverage(geometry, radius, centre)


def digit(index, eps_r=(3.8, 4.6), snr=20):
    chi = draw(Digits(eps_r), PAPER, "val", index)
    return PAPER, isp.add_noise(PAPER, isp.simulate(PAPER, chi, 1).e_sca_mea, snr, seed=0), chi


def error(case, method, **options):
    geometry, data, chi = case
    found = isp.reconstruct(geometry, data, method, **options).chi
    return np.linalg.norm(found - chi) / np.linalg.norm(chi)


def test_mrcsi_keeps_out_the_noise_that_csi_lets_in():
    assert error(disk(1.6, snr=5), "mrcsi") < 0.6 * error(disk(1.6, snr=5), "csi")


def test_som_is_ahead_of_csi_after_a_few_iterations():
    assert error(disk(2), "som", iterations=5) < 0.75 * error(disk(2), "csi", iterations=5)


def test_som_leaves_the_part_of_the_current_that_the_data_gave():
    _, data, chi = disk(2)
    (ops,) = isp.Physics(RIG).ops
    currents = isp.solvers.SOM().currents(ops, torch.tensor(data).cfloat())
    start = currents.j.clone()
    currents.update(torch.tensor(chi).cfloat())
    assert (currents.j - start).norm() > 0.05 * start.norm()
    assert (currents.subspace.part_of(currents.j) - start).norm() < 1e-3 * start.norm()


@pytest.mark.parametrize("method", ["csi", "som", "gauss_newton"])
def test_noise_does_not_take_a_map_out_of_bounds(method):
    chi = isp.reconstruct(*disk(1.6, snr=5)[:2], method).chi
    assert chi.real.min() == chi.imag.min() == 0


def test_borns_regularisation_holds_the_noise_back():
    assert (
        error(disk(1.05, snr=0), "born")
        < 1
        < 5
        < error(disk(1.05, snr=0), "born", regularisation=1e-5)
    )


def test_bim_needs_its_field_updates_and_both_parts_of_its_threshold():
    assert error(disk(1.6), "bim") < 0.3 * error(disk(1.6), "bim", iterations=1)
    noisy = disk(1.6, snr=5)
    unaware = error(noisy, "bim", noise_sparsity=0)
    assert error(noisy, "bim") < 0.7 * unaware
    assert unaware < 0.85 * error(noisy, "bim", noise_sparsity=0, sparsity=0)


def test_gauss_newton_needs_its_prior():
    assert error(disk(1.6, snr=10), "gauss_newton") < 0.2
    assert error(disk(1.6, snr=10), "gauss_newton", smoothing=1e-3) > 0.6


def test_gauss_newton_falls_back_on_csi_from_a_wrong_minimum(monkeypatch):
    assert error(disk(3), "gauss_newton") < 0.1
    monkeypatch.setattr(starts, "contrast_source", lambda minima: ())
    assert error(disk(3), "gauss_newton") > 1


def test_hopping_finds_what_all_frequencies_at_once_do_not():
    case = disk(6, geometry=RIG.replace(wavelength=[1, 1.1, 4, 1.2]))
    assert error(case, "gauss_newton", iterations=10) < 0.12
    assert error(case, "gauss_newton", iterations=10, hopping=False) > 0.5


def test_the_networks_views_err_less_together_than_one_does():
    assert (
        sum(error(digit(n), "network") - error(digit(n), "network", views=1) for n in range(4))
        < -0.02
    )


@dataclass(frozen=True)
class Told(Hybrid):
    """The hybrid, with a fixed guess for each attempt in place of its networks'."""

    guesses: tuple = ()

    def _guesses(self, scene):
        return ((torch.tensor(guess).cfloat()[None], 0) for guess in self.guesses)


@pytest.mark.parametrize("guess", [0, 0.2])
def test_the_hybrid_does_without_a_network_that_saw_nothing_or_something_weak_elsewhere(guess):
    elsewhere = guess * disk_coverage(RIG, 0.2, (-0.6, 0.6))
    assert error(disk(1.5), Told(guesses=(elsewhere,))) < 0.15


def test_the_hybrids_last_polish_finds_a_small_part_that_the_network_missed():
    _, _, seen = disk(2.2)
    missed = 0.8 * disk_coverage(RIG, 0.15, (-0.6, 0.6))
    data = isp.add_noise(RIG, isp.simulate(RIG, seen + missed, 1).e_sca_mea, 35, seed=0)
    chi = isp.reconstruct(RIG, data, Told(guesses=(seen,))).chi
    assert chi.real[missed > 0].sum() > 0.5 * missed.sum()


def test_the_hybrid_goes_on_until_a_guess_explains_the_data_and_else_keeps_their_mean():
    _, data, chi = case = disk(2.5)
    wrong = tuple(4 * disk_coverage(RIG, 0.2, (-0.6, y)) for y in (0.6, 0.4))
    guesses = (*wrong, gaussian_filter(chi, 1.2))
    assert error(case, Told(guesses=guesses)) < 0.15
    result = isp.reconstruct(RIG, data, Told(attempts=2, guesses=guesses))
    assert not result.converged and result.chi == pytest.approx(np.mean(wrong, 0), abs=0.05)


def test_the_hybrid_refines_no_guess_that_the_corrector_found_hopeless():
    _, data, chi = disk(2.5)
    wrong, right = (torch.tensor(g).cfloat()[None] for g in (4 * np.roll(chi, 9, 0), chi))

    def solved(left):
        class Rated(Hybrid):
            def _guesses(self, scene):
                return iter([(wrong, 0), (right, left)])

        return isp.reconstruct(RIG, data, Rated()).converged

    assert solved(0.3) and not solved(0.9)


def test_an_image_that_only_nearly_fits_is_not_confirmed_by_coming_back():
    _, data, chi = disk(2.5)
    other = isp.simulate(RIG, disk_coverage(RIG, 0.3, (0.5, -0.5)), 1).e_sca_mea
    stray = 0.07 * np.linalg.norm(data) / np.linalg.norm(other) * other.conj()
    solver = Told(guesses=(chi,) * 3)
    for measured, confirmations in ((data, 1), (data + stray, 0)):
        solution = solver(isp.Physics(RIG), torch.tensor(measured).cfloat()[None], 40)
        assert solution.converged.all() and solution.findings[0].confirmations == confirmations


def test_a_widened_guess_keeps_its_voids_and_its_loss():
    chi = torch.zeros(5, 9, dtype=torch.cfloat)
    chi[2, 2], chi[2, 6] = -0.5, 2 + 1j
    wide = _widened(chi, 1)
    assert (wide[1:4, 1:4] == -0.5).all() and (wide[1:4, 5:8] == 2 + 1j).all()
    assert wide.count_nonzero() == 18 and torch.equal(_widened(chi, 0), chi)


def test_the_optimisers_against_a_dense_solution():
    torch.manual_seed(0)
    matrix = torch.randn(16, 16, dtype=torch.complex128)
    matrix = matrix.mH @ matrix + 0.3 * torch.eye(16)
    rhs = torch.randn(4, 4, dtype=torch.complex128)
    exact = torch.linalg.solve(matrix, rhs.flatten()).view(4, 4)

    def apply(image):
        return (matrix @ image.flatten()).view(4, 4)

    largest = largest_eigenvalue(apply, rhs)
    assert 1 <= largest / torch.linalg.eigvalsh(matrix)[-1] <= 1.15
    torch.testing.assert_close(conjugate_gradients(apply, rhs, 40), exact)
    fast, slow = (
        (
            fista(lambda x: apply(x) - rhs, lambda x: x, 0 * rhs, 1 / largest, 100, accelerate)
            - exact
        ).norm()
        for accelerate in (True, False)
    )
    assert fast < 0.1 * exact.norm() and fast < slow / 3
