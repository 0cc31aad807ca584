import multiprocessing
from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from itertools import combinations

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint

import isp
from isp.data.scene_set import SceneSet
from isp.data.shards import VOLUME_FIELDS, Shard
from isp.losses import ContrastLoss, CurrentLoss, FieldLoss
from isp.models import Network
from isp.scenes import Disks
from isp.training.callbacks import Record
from isp.training.datamodule import EpochOrder, ScatteringData
from isp.training.fit import fit, make_trainer
from isp.training.module import Reconstructor
from isp.training.optimizers import Muon, halving, warmup_decay
from tests.forked import RIG
from tests.mine import AbsoluteCurrent

INPUT = {"_target_": "isp.models.BackPropagation"}
MODEL = {"_target_": "isp.models.UNet", "widths": [4, 8]}
ADAMW = partial(torch.optim.AdamW, lr=1e-2)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")

    def build(loss, volume_fields=VOLUME_FIELDS, snr=20, workers=0, preload=False):
        family = Disks(eps_r=[1.2, 2])
        train = SceneSet(folder, "disks", RIG, family, "train", 8, volume_fields=volume_fields)
        val = SceneSet(folder, "disks", RIG, family, "val", 3)
        train.generate()
        val.generate()
        return ScatteringData(train, val, loss.needs, snr, 4, True, 0, workers, preload)

    return build


def module(loss, model=MODEL, optimizer=ADAMW):
    torch.manual_seed(0)
    return Reconstructor(Network(RIG, INPUT, model), loss, optimizer, warmup_decay)


def train(module, data, folder, epochs=3, on_epoch=lambda history: None, callbacks=(), **options):
    record = Record(on_epoch)
    options |= {"epochs": epochs, "precision": "32-true", "devices": 1, "num_nodes": 1}
    fit(
        make_trainer(module, record, folder, torch.device("cpu"), 0, options, callbacks),
        module,
        data,
    )
    return record.history


@pytest.mark.parametrize(
    ("loss", "more"),
    [(ContrastLoss(), set()), (CurrentLoss(), {"intensity"}), (FieldLoss(), {"e_tot"})],
)
def test_only_the_batch_and_what_the_loss_needs_are_read(data, monkeypatch, loss, more):
    batches, reads, read = data(loss).train, set(), Shard.read
    monkeypatch.setattr(Shard, "read", lambda shard, *at: reads.add(at) or read(shard, *at))
    batches[0, [5, 2]]
    assert reads == {(name, row) for name in {"chi", "e_sca_mea", *more} for row in (2, 5)}


@pytest.mark.parametrize("loss", [CurrentLoss(), FieldLoss(), AbsoluteCurrent()])
def test_every_choice_of_volume_fields_gives_the_same_loss(data, loss):
    choices = [names for n in (1, 2, 3) for names in combinations(VOLUME_FIELDS, n)]
    steps = [module(loss).training_step(data(loss, names).train[0, [0, 3]]) for names in choices]
    for step in steps[1:]:
        torch.testing.assert_close(step, steps[0], rtol=1e-4, atol=0)


def test_noise_is_fresh_in_each_epoch_and_leaves_the_current_clean(data):
    loss = FieldLoss()
    loss.needs = VOLUME_FIELDS
    batches, truth = data(loss, snr=5).train, module(loss).observe
    first, alone, later = (truth(batches[item]) for item in [(0, [1, 2]), (0, [2]), (1, [1, 2])])
    j, clean = (batches.scenes.read(name, [1, 2]) for name in ("j", "e_sca_doi"))
    torch.testing.assert_close(first.j, j)
    power = (first.e_sca_doi - clean).flatten(1).norm(dim=1) / clean.flatten(1).norm(dim=1)
    assert (-20 * power.log10()).tolist() == pytest.approx([5, 5], abs=0.4)
    assert torch.equal(first.e_sca_doi[1], alone.e_sca_doi[0])
    assert not torch.equal(first.e_sca_doi, later.e_sca_doi)


def test_a_range_of_snr_is_drawn_for_each_sample(data):
    snr = data(ContrastLoss(), snr=[3, 33]).train[0, list(range(8))].snr
    assert len(snr.unique()) == 8 and 3 <= snr.min() < 15 < snr.max() <= 33


def test_augmented_views_line_up_with_the_truth(data):
    """BP commutes with the symmetries, so with no model every view gives the stored BP."""
    batches, plain = data(ContrastLoss(), snr=None).train, module(ContrastLoss())
    plain.network.model = torch.nn.Identity()
    samples = batches[0, list(range(8))]
    assert len(set(samples.views)) > 3
    expected = isp.reconstruct(RIG, samples.e_sca_mea, "bp").chi
    torch.testing.assert_close(plain(samples._replace(views=list(range(8))))[0], expected)


def test_processes_share_out_each_batch_and_epochs_differ():
    def order(epoch, rank=0, world=1):
        return [batch for _, batch in EpochOrder(13, 4, 0, lambda: epoch, rank, world)]

    assert len({index for batch in order(0) for index in batch}) == 12
    assert order(0) != order(1)
    halves = zip(order(0, 0, 2), order(0, 1, 2), strict=True)
    assert [sorted(a + b) for a, b in halves] == [sorted(batch) for batch in order(0)]


def test_preload_and_workers_agree_with_streaming(data, tmp_path):
    loss, ways = FieldLoss(), [{}, {"preload": True}, {"workers": 2}]
    runs = [train(module(loss), data(loss, **way), tmp_path / str(way)) for way in ways]
    assert runs[0] == runs[1] == runs[2]
    assert runs[0][-1]["train/loss"] < runs[0][0]["train/loss"]


@pytest.mark.parametrize(
    ("parts", "loading", "options"),
    [
        ({"optimizer": partial(Muon, lr=1e-2)}, {}, {}),
        ({"optimizer": partial(torch.optim.SGD, lr=1e-5, momentum=0.99)}, {"workers": 1}, {}),
        ({"model": MODEL | {"_target_": "tests.mine.Shallow", "depth": 1}}, {}, {}),
        ({}, {}, {"accumulate_grad_batches": 2, "check_val_every_n_epoch": 2}),
    ],
    ids=["muon", "workers", "dropout", "accumulation"],
)
def test_a_resumed_run_is_the_uninterrupted_one(data, tmp_path, parts, loading, options):
    def stop(history):
        if len(history) == 2:
            raise InterruptedError

    def attempt(folder, **more):
        network = module(CurrentLoss(), **parts)
        history = train(network, data(CurrentLoss(), **loading), folder, **options, **more)
        return history, network.state_dict()

    with pytest.raises(InterruptedError):
        attempt(tmp_path / "resumed", on_epoch=stop)
    epochs = []
    resumed = attempt(tmp_path / "resumed", on_epoch=lambda history: epochs.append(len(history)))
    assert epochs == [2, 3]
    torch.testing.assert_close(resumed, attempt(tmp_path / "whole"), rtol=0, atol=0)


class Scripted(pl.Callback):
    """Logs a score that is best in the third epoch, and can fail as a later one starts."""

    SCORES = (5.0, 4.0, 1.0, 2.0, 3.0, 4.0, 0.5, 0.1)

    def __init__(self, fail_at=None):
        self.fail_at, self.weights = fail_at, []

    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == self.fail_at:
            raise InterruptedError

    def on_train_epoch_end(self, trainer, module):
        module.log("score", self.SCORES[trainer.current_epoch])
        self.weights.append(deepcopy(module.network.state_dict()))


@pytest.mark.parametrize("fail_at", [None, 4])
def test_early_stopping_and_the_best_checkpoint_survive_a_resume(
    data, tmp_path, monkeypatch, fail_at
):
    def attempt(script, folder):
        network = module(CurrentLoss())
        best = ModelCheckpoint(folder, "best", "score", enable_version_counter=False)
        callbacks = [script, EarlyStopping("score", patience=2), best]
        history = train(network, data(CurrentLoss()), folder, 8, callbacks=callbacks)
        return history, network.network.state_dict()

    monkeypatch.setattr("isp.training.resume.SAVE_EVERY", 0)
    first = Scripted(fail_at)
    with pytest.raises(InterruptedError) if fail_at else nullcontext():
        attempt(first, tmp_path / "here")
    # In a folder that has been moved. Without a failure, there is nothing left to do.
    history, weights = attempt(Scripted(), (tmp_path / "here").rename(tmp_path / "there"))
    assert [row["score"] for row in history] == [5, 4, 1, 2, 3]
    torch.testing.assert_close(weights, first.weights[2], rtol=0, atol=0)


def test_the_loss_sees_the_very_measurements_that_the_network_saw(data):
    seen, network = [], module(ContrastLoss())
    network.network.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    samples = data(ContrastLoss(), snr=5).train[0, [1, 2]]
    batch = network(samples._replace(views=[0, 0]))[1]
    assert torch.equal(batch.e_sca_mea, seen[0])
    noise = (batch.e_sca_mea - samples.e_sca_mea).norm() / samples.e_sca_mea.norm()
    assert noise == pytest.approx(10 ** (-5 / 20), rel=0.25)


def test_loader_workers_outlive_an_epoch(data, tmp_path):
    children = []

    def note(history):
        children.append({child.pid for child in multiprocessing.active_children()})

    train(module(ContrastLoss()), data(ContrastLoss(), workers=1), tmp_path, on_epoch=note)
    assert children[0] and children[0] == children[2]


def test_muon_takes_complex_kernels_and_leaves_one_without_a_gradient():
    torch.manual_seed(0)
    kernel = torch.randn(8, 4, 3, 3, dtype=torch.cfloat, requires_grad=True)
    optimizer, start = Muon([kernel], 0.1), kernel.norm().item()
    for _ in range(20):
        optimizer.zero_grad()
        kernel.abs().square().sum().backward()
        optimizer.step()
    optimizer.zero_grad()
    frozen = kernel.detach().clone()
    optimizer.step()
    assert kernel.norm() < 0.7 * start and torch.equal(kernel, frozen)


def test_muon_steps_as_torchs_own_does_and_needs_no_kernel():
    torch.manual_seed(0)
    kernel, gradients = torch.randn(6, 2, 3, 3, requires_grad=True), torch.randn(3, 6, 18)
    matrix = (start := kernel.detach().flatten(1).clone()).clone().requires_grad_()
    ours = Muon([kernel], 0.1)
    theirs = torch.optim.Muon([matrix], 0.1, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        kernel.grad, matrix.grad = gradient.view_as(kernel), gradient.clone()
        ours.step(), theirs.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * (matrix - start).norm()
    Muon([matrix], 0.1).step()
    assert not torch.allclose(kernel.flatten(1), matrix, atol=0.05)


@pytest.mark.parametrize("target", ["isp.models.UNet", "tests.mine.Shallow"])
def test_muon_moves_every_weight(target):
    network = module(ContrastLoss(), MODEL | {"_target_": target, "depth": 2}).network
    before, optimizer = [p.clone() for p in network.parameters()], Muon(network.parameters(), 0.01)
    network(torch.randn(4, 4, 8, dtype=torch.complex64)).abs().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    for old, new in zip(before, network.parameters(), strict=True):
        assert not torch.equal(old, new) and new.grad is None


def test_schedules():
    def rates(schedule, steps, epochs):
        optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
        return list(map(schedule(optimizer, steps, epochs).lr_lambdas[0], range(steps)))

    assert rates(partial(halving, every=20), 150 * 62, 150) == [
        0.5 ** (e // 20) for e in range(150) for _ in range(62)
    ]
    ramp = rates(warmup_decay, 100, 1)
    assert ramp[:4] + ramp[-1:] == pytest.approx([0.25, 0.5, 0.75, 0.97, 0.01])
