"""Many scenes in one call, and many frequencies in one scene."""

import gc
import multiprocessing
import os
import pickle
import time
from functools import cached_property

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import Parallel, delayed, wrap_non_picklable_objects
from torch.utils._pytree import tree_leaves

import isp
from isp.data.checkpoints import save_network
from isp.models import Network
from isp.physics.material import Material
from isp.physics.operators import derived
from isp.physics.state import Scattering
from isp.scenes import disk_coverage
from isp.solvers.base import Problem, Solution
from isp.solvers.hopping import hop
from isp.solvers.levenberg_marquardt import LevenbergMarquardt
from isp.solvers.parallel import _alone, _shared, for_each
from isp.solvers.refinement import Search
from isp.solvers.search import TRIAL
from isp.solvers.weighting import whitened

RING = isp.ring(10, 0.4)
RIG = isp.Geometry(0.1, 0.1, 16, RING, RING)
SWEEP = RIG.replace(wavelength=0.3 / np.linspace(2, 4, 45))
CHI = (0.8 * disk_coverage(RIG, 0.022, (0.012, -0.008))).astype(np.complex64)


@pytest.fixture
def two_processes(monkeypatch):
    monkeypatch.setattr("isp.solvers.parallel.SCENES_A_PROCESS", 2)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(threads)


def scenes_of(geometry, data):
    return list(Problem.of(isp.Physics(geometry), torch.as_tensor(data), None).scenes())


def test_scenes_in_other_processes_come_out_as_they_do_alone(two_processes, monkeypatch):
    maps = CHI * np.arange(1, 6, dtype=np.float32)[:, None, None] / 5
    data = isp.add_noise(RIG, isp.simulate(RIG, maps, 1).e_sca_mea, 30, seed=0)
    alone = [isp.reconstruct(RIG, scene, "gauss_newton").chi for scene in data]
    here, solve = [], Search.solve  # which is patched in this process only
    monkeypatch.setattr(
        Search, "solve", lambda *a: here.append(torch.get_num_threads()) or solve(*a)
    )
    together = isp.reconstruct(RIG, data, "gauss_newton")
    assert 0 < len(here) < len(data) and set(here) == {1}
    assert together.chi == pytest.approx(np.stack(alone), abs=0.02) and together.trusted.all()


@pytest.mark.parametrize("here", [True, False])
def test_an_error_in_any_process_ends_the_call_and_not_the_next(here, two_processes):
    parent, begun = os.getpid(), []

    def work():
        begun.append(time.sleep(0.1))
        if (os.getpid() == parent) == here:
            raise ValueError("a bad scene")

    with pytest.raises(ValueError, match="a bad scene"):
        _shared(wrap_non_picklable_objects(work), [()] * 600, helpers=1)
    assert len(begun) < 500
    assert _shared(abs, [(-n,) for n in range(40)], helpers=1) == list(range(40))


def test_each_process_has_one_thread_and_collects_its_garbage(two_processes):
    def state():
        time.sleep(0.1)
        return os.getpid(), gc.isenabled(), torch.get_num_threads()

    states = set(_shared(wrap_non_picklable_objects(state), [()] * 4, helpers=1))
    assert len(states) == 2 and {state[1:] for state in states} == {(True, 1)}


def test_a_helper_gets_the_work_once_a_call(two_processes):
    def work(calls=[]):  # noqa: B006
        calls.append(time.sleep(0.05))
        return os.getpid(), len(calls)

    _shared(wrap_non_picklable_objects(lambda: time.sleep(0.05)), [()] * 4, helpers=1)  # starts it
    counts = _shared(wrap_non_picklable_objects(work), [()] * 30, helpers=1)
    theirs = [count for pid, count in counts if pid != os.getpid()]
    assert len(theirs) > 1 and theirs == list(range(1, len(theirs) + 1))


def test_helpers_survive_a_users_joblib_and_are_replaced_once_killed(two_processes):
    def helper():
        work = wrap_non_picklable_objects(lambda: time.sleep(0.1) or os.getpid())
        return (set(_shared(work, [()] * 4, helpers=1)) - {os.getpid()}).pop()

    first = helper()
    assert Parallel(2)(delayed(abs)(-n) for n in range(2)) == [0, 1]
    assert helper() == first
    psutil.Process(first).kill()
    assert helper() != first


def test_a_worker_of_the_users_own_pool_starts_no_helper(two_processes):
    scenes = scenes_of(RIG, np.ones((4, 10, 10), np.complex64))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(for_each, (type, scenes)).get(60) == [Problem] * 4


def test_a_users_own_code_stays_in_this_process(two_processes):
    seen = set()

    class Mine(Material):
        def contrast(self, x, geometry):
            seen.add(os.getpid())
            return x

    data = np.stack([isp.simulate(RIG, CHI, 1).e_sca_mea] * 4)
    isp.reconstruct(isp.Physics(RIG, material=Mine()), data, "gauss_newton", iterations=1)
    assert seen == {os.getpid()}


def test_a_scene_is_sent_without_its_batch():
    few, many = (scenes_of(RIG, np.ones((n, 10, 10), np.complex64))[0] for n in (1, 200))
    assert len(pickle.dumps(_alone(many))) < len(pickle.dumps(few)) + 1000


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(100, 900), min_size=2, max_size=40, unique=True))
def test_a_sweeps_sample_keeps_its_ends_and_the_frequency_of_the_map(pitches):
    geometry = RIG.replace(wavelength=30 / np.array(pitches), pixels=8)
    scene = Problem(
        isp.Physics(geometry), torch.ones(geometry.data_shape), torch.ones(len(pitches))
    )
    few = scene.at(scene.sample).physics.geometry
    assert len(few.frequencies) == (len(pitches) if len(pitches) < 18 else 9)
    for pick in (min, max):
        assert pick(few.frequencies) == pick(geometry.frequencies)
    assert few.frequencies[few.middle] == geometry.frequencies[geometry.middle]


def test_a_dense_sweep_takes_few_solves_and_still_averages_its_noise(monkeypatch):
    data = isp.add_noise(SWEEP, isp.simulate(SWEEP, CHI, 1).e_sca_mea, 3, seed=0)
    sample = scenes_of(SWEEP, data[None])[0].sample
    solves, solve = [], Scattering.__init__
    monkeypatch.setattr(Scattering, "__init__", lambda *a: solves.append(1) or solve(*a))
    few = isp.reconstruct(SWEEP.at(sample), data[sample])
    count, whole = len(solves), isp.reconstruct(SWEEP, data)
    assert len(solves) - count <= count + 3 * len(data)
    assert np.linalg.norm(whole.chi - CHI) < 0.85 * np.linalg.norm(few.chi - CHI)
    assert whole.std.mean() < few.std.mean()


def test_the_verdict_names_a_bad_frequency_that_the_sample_passes_over():
    data = isp.add_noise(SWEEP, isp.simulate(SWEEP, CHI, 1).e_sca_mea, 30, seed=0)
    assert 2 not in scenes_of(SWEEP, data[None])[0].sample
    data[2] *= -1
    result = isp.reconstruct(SWEEP, data)
    assert "at 2.09 GHz" in result.doubts[0][0]
    assert np.linalg.norm(result.chi - CHI) < 0.15 * np.linalg.norm(CHI)


def test_the_verdict_sees_that_most_frequencies_off_the_sample_fit_poorly():
    data = isp.add_noise(SWEEP, isp.simulate(SWEEP, CHI, 1).e_sca_mea, 30, seed=0)
    data[sorted(set(range(45)) - set(scenes_of(SWEEP, data[None])[0].sample))] *= np.exp(0.4j)
    assert not isp.reconstruct(SWEEP, data, lambda *_: Solution(torch.tensor(CHI)[None])).trusted


def test_a_sweep_whose_sample_would_miss_a_pair_has_none():
    mask = np.ones(SWEEP.data_shape, bool)
    mask[:, 0, 1] = np.arange(45) == 2
    assert len(scenes_of(SWEEP.replace(mask=mask), 1j * mask[None])[0].sample) == 45


@pytest.mark.parametrize("method", ["auto", "hybrid"])
def test_a_network_for_a_dense_sweep_gets_all_of_it(method, tmp_path):
    sweep, model = SWEEP.at(range(18)), {"_target_": "isp.models.UNet", "widths": [4]}
    torch.manual_seed(0)
    network = Network(sweep, {"_target_": "isp.models.BackPropagation"}, model)
    save_network(network, tmp_path / "model.ckpt")
    data = isp.add_noise(sweep, isp.simulate(sweep, CHI, 1).e_sca_mea, 30, seed=0)
    result = isp.reconstruct(sweep, data, method, checkpoint=tmp_path / "model.ckpt")
    # The network is untrained, so only the search can be right.
    assert (np.linalg.norm(result.chi - CHI) < 0.3 * np.linalg.norm(CHI)) or method == "hybrid"
    assert result.spectrum.shape == (18, 16, 16)


@pytest.mark.parametrize("receivers", [RING, isp.ring(31, 0.5)])
def test_the_normal_matrix_of_stacked_and_of_sampled_frequencies(receivers):
    physics = isp.Physics(SWEEP.replace(receivers=receivers, mask=None))
    change = torch.tensor(CHI)
    jacobian = physics.linearise(physics.solve(change)).within(change != 0)
    exact = jacobian.adjoint(jacobian(change))
    assert (jacobian.normal(change) - exact).norm() < 1e-5 * exact.norm()
    assert (jacobian.sampled(range(2, 45, 5)).normal(change) - exact).norm() < 0.02 * exact.norm()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(0.01, 0.03), st.floats(-0.015, 0.015), st.sampled_from([1e-2, 1e-3, 1e-5]))
def test_a_truncated_jacobian_has_fewer_modes_and_loses_only_its_share(radius, x, share):
    physics = isp.Physics(
        RIG.replace(wavelength=[0.1, 0.05], receivers=isp.ring(60, 0.5), mask=None)
    )
    chi = torch.tensor(0.8 * disk_coverage(RIG, radius, (x, 0))).to(torch.complex64)
    whole = physics.linearise(physics.solve(chi)).within(chi != 0)
    truncated = whole.truncated(share)
    assert all(
        len(a.modes) < len(b.modes) for a, b in zip(truncated.blocks, whole.blocks, strict=True)
    )
    kept = (truncated.sensitivity() / whole.sensitivity())[chi != 0].mean()
    assert 1 - 2 * share < kept <= 1
    exact = whole.normal(chi)
    assert (truncated.normal(chi) - exact).norm() < share**0.5 * exact.norm()
    white = whitened(whole)[0]
    assert torch.equal(white.truncated(share).normal(chi), white.normal(chi))


@pytest.mark.parametrize(
    ("share", "top_snr", "bands"), [(0.9, None, [8]), (0, None, [2, 8]), (0, -20, [2, 4, 6, 8])]
)
def test_frequencies_all_join_once_the_image_predicts_the_highest(
    share, top_snr, bands, monkeypatch
):
    rig, seen, begin = SWEEP.at(range(0, 45, 6)), [], LevenbergMarquardt.__init__
    data = isp.simulate(rig, CHI, 1).e_sca_mea
    data[-1] = isp.add_noise(rig, data, top_snr, seed=0)[-1]
    scene = scenes_of(rig, data[None])[0]
    if top_snr:  # a frequency that is all noise vouches for nothing
        scene.noise[-1] = 1
    fit = LevenbergMarquardt(TRIAL, scene, share * torch.tensor(CHI)).fit
    monkeypatch.setattr(
        LevenbergMarquardt, "__init__", lambda *a: seen.append(len(a[2].physics.ops)) or begin(*a)
    )
    assert np.linalg.norm(hop(scene, fit, 0, TRIAL, 10).chi.numpy() - CHI) < 0.15 * np.linalg.norm(
        CHI
    )
    assert seen == bands


def test_an_image_and_its_operators_stay_usable_under_autograd():
    physics = isp.Physics(RIG.replace(wavelength=0.0987, receivers=isp.ring(31, 0.5), mask=None))
    data = physics.solve(torch.tensor(CHI)).data
    chi = isp.reconstruct(physics, data, "gauss_newton").chi.requires_grad_()
    physics.linearise(physics.solve(chi))(chi).abs().sum().backward()
    assert chi.grad.isfinite().all() and chi.grad.any()


@pytest.mark.parametrize("polarisation", ["TM", "TE"])
def test_no_table_that_is_first_made_in_inference_mode_is_an_inference_tensor(polarisation):
    rig = RIG.replace(
        wavelength=[0.0913], receivers=isp.ring(200, 0.5), mask=None, polarisation=polarisation
    )
    with torch.inference_mode():
        green = isp.Physics(rig).ops
        (ops,) = green
        tables = [
            getattr(owner, name)
            for owner in (green, ops, ops.sources, ops.receivers, ops.polarisation)
            for name, member in vars(type(owner)).items()
            if isinstance(member, cached_property)
        ]
        tables += [ops.kernel, derived(lambda ops: ops.e_inc * 2)(ops)]
    tensors = [leaf for leaf in tree_leaves(tables) if torch.is_tensor(leaf)]
    assert len(tensors) > 9 and not any(map(torch.is_inference, tensors))
