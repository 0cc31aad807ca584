"""A corrector's training: its pool, its rigs, and that it learns to use its later rounds."""

from functools import partial
from itertools import islice

import pytest
import torch
from torch.nn.functional import cosine_similarity

import isp
from isp.data.checkpoints import load_network
from isp.losses import FieldLoss, RootLoss
from isp.models import Network
from isp.scenes import Disks
from isp.solvers.learned import shipped_network
from isp.training.callbacks import Record
from isp.training.datamodule import ScatteringData
from isp.training.fit import fit, make_trainer
from isp.training.optimizers import Muon, warmup_decay
from isp.training.own_guesses import OnOwnGuesses
from isp.training.rigs import RandomRigs
from tests.forked import GEOMETRY, TINY

RING = isp.ring(16, 3.0)
RIG = isp.Geometry(1.0, 1.3, 14, RING, RING)
DISKS = Disks(parts=[1, 2], radius=[0.15, 0.3], eps_r=[1.5, 3])


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    train = isp.SceneSet(folder, "disks", RIG, DISKS, "train", 48, volume_fields=["j"])
    return train, isp.SceneSet(folder, "disks", RIG, DISKS, "val", 16)


def module(loss, **options):
    torch.manual_seed(0)
    model = {"_target_": "isp.models.Corrector", "widths": [16], "rounds": 2, "lifetime": 3}
    network = Network(RIG, {"_target_": "isp.models.BackPropagation"}, model | options)
    return OnOwnGuesses(network, loss, partial(Muon, lr=1e-2), warmup_decay, None)


def trained(module, sets, folder, epochs, on_epoch=lambda history: None):
    data = ScatteringData(*sets, module.loss.needs, 30, 4, False, 0, 0, False)
    options = {"epochs": epochs, "precision": "32-true", "devices": 1, "num_nodes": 1}
    fit(
        make_trainer(module, Record(on_epoch), folder, torch.device("cpu"), 0, options),
        module,
        data,
    )
    return module.network


def test_its_later_rounds_mend_its_first(sets, tmp_path):
    model = trained(module(RootLoss()), sets, tmp_path, 12).model.eval()
    data, chi = (sets[1].read(name, range(16)) for name in ("e_sca_mea", "chi"))
    with torch.no_grad():
        rounds = list(islice(model.guesses(data, isp.Physics(RIG)), 4))
    errors = [float((guess - chi).norm() / chi.norm()) for guess, _ in rounds]
    assert errors[-1] < 0.8 * errors[0] and errors[-1] < 0.4
    assert rounds[-1][1].mean() < 0.75 * rounds[0][1].mean()


def test_the_pool_fills_and_turns_over_and_each_guess_keeps_its_own_evidence(sets, monkeypatch):
    monkeypatch.setattr("isp.training.own_guesses.TURNOVER", 3)
    training = module(FieldLoss())
    torch.nn.init.normal_(training.corrector.net.unet.head.weight, std=0.01)
    batches = ScatteringData(*sets, FieldLoss.needs, 30, 4, False, 0, 0, False).train
    for step, filled in enumerate([4, 8, 12, 12]):
        chi_hat, batch = training.predict(batches[0, list(range(4 * step, 4 * step + 4))])
        assert training.filled == filled and len(chi_hat) == 2 * 3 * 4
    pool, physics = training.pool, isp.Physics(RIG)
    held = (pool["truth"][:, None] == sets[0].read("chi", range(16))).flatten(2).all(2).any(0)
    assert held.sum() == 12 and held[12:].all() and pool["guess"].flatten(1).any(1).sum() >= 8
    now, first = (
        training.corrector.evidence(guess, pool["data"], physics).images
        for guess in (pool["guess"], 0 * pool["guess"])
    )
    torch.testing.assert_close(pool["now"], now, rtol=0, atol=0.02)
    torch.testing.assert_close(pool["first"], training.corrector.overview(first))
    torch.testing.assert_close(batch.e_tot, physics.solve(batch.chi).e_tot, rtol=0, atol=1e-4)


def test_a_resumed_run_on_random_rigs_is_the_uninterrupted_one(sets, tmp_path, monkeypatch):
    def stop(history):
        if len(history) == 2:
            raise InterruptedError

    monkeypatch.setattr("isp.training.resume.SAVE_EVERY", 0)
    with pytest.raises(InterruptedError):
        trained(module(RootLoss(), rigs=4), sets, tmp_path / "resumed", 2, stop)
    resumed, whole = (
        trained(module(RootLoss(), rigs=4), sets, tmp_path / name, 2).state_dict()
        for name in ("resumed", "whole")
    )
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_a_scene_gets_a_rig_whose_domain_holds_it():
    torch.manual_seed(0)
    chi = torch.zeros(200, 14, 14)
    chi[:100, 6:8, 6:8] = chi[100:, 0, 0] = 1
    rig = RandomRigs(RIG, 20).draw(chi)
    assert rig.domain[100:].all() and rig.domain[:100].float().mean() < 0.6
    assert rig.domain[chi != 0].all()


def test_the_experiment_runs_and_random_rigs_need_a_dense_ring(fork):
    options = ("experiment=corrector", *TINY, "model.rounds=2", "model.lifetime=2")
    assert "network at 20" in fork("train", *options)
    assert "geometry=dense" in fork.fails("train", *options, "model.rigs=2", "output=rigs")


def test_a_subclass_takes_its_first_guess_from_the_shipped_network(fork, tmp_path):
    model = ("model._target_=tests.mine.OwnCorrector", "model.rounds=1", "model.lifetime=1")
    data = ("data.train=4", "data.val=1", "data.test=1", "trainer.epochs=1", "test_snr=20")
    fork("train", "experiment=corrector", "init=shipped", *GEOMETRY, *model, *data, "output=run")
    ours = load_network(tmp_path / "run/model.ckpt", ["tests.mine.OwnCorrector"]).model.net.unet
    name, theirs = max(shipped_network().model.state_dict().items(), key=lambda w: w[1].numel())
    assert cosine_similarity(ours.state_dict()[name].flatten(), theirs.flatten(), 0) > 0.9
