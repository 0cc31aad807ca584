"""The cost of a training step: of the physics-guided losses, and of the unrolled model."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import isp
from experiments.bench.measure import SEED, Settings, digits, timed
from experiments.bench.report import Row
from isp.losses import ContrastLoss, CurrentLoss, FieldLoss
from isp.models import Network
from isp.training.datamodule import Samples
from isp.training.module import Reconstructor
from isp.training.optimizers import halving

PAPER = {"_target_": "isp.models.UNet"}
SMALL = PAPER | {"widths": [24, 48, 96, 128]}  # model=small


def step(settings: Settings) -> Iterator[Row]:
    """The paper's U-Net under each of its losses."""
    losses = {"contrast": ContrastLoss(), "current": CurrentLoss(), "field": FieldLoss()}
    laps = _laps(settings, {name: (PAPER, loss) for name, loss in losses.items()})
    for name, most in {"current": 1.05, "field": 1.4}.items():
        yield _row(f"a step, {name} loss against contrast", laps[name], laps["contrast"], most)


def unrolled(settings: Settings) -> Iterator[Row]:
    """The unrolled model, whose 17 epochs should take no longer than 20 of `model=small`."""
    models = {"small": SMALL, "unrolled": {"_target_": "isp.models.Unrolled"}}
    laps = _laps(settings, {name: (model, ContrastLoss()) for name, model in models.items()})
    yield _row(
        "a step, model=unrolled against model=small", laps["unrolled"], laps["small"], 20 / 17
    )


def _laps(settings: Settings, cases: dict[str, tuple[Any, Any]]) -> dict[str, list[float]]:
    """Seconds for whole steps at 20 dB, from noise to SGD. Each (model, loss) takes its turns."""
    geometry, size = settings.geometry, settings.pick(2, 16, 16)
    chi = torch.tensor(digits(geometry, size))
    fields: Any = isp.simulate(geometry, chi, oversample=1)
    snr, intensity = torch.full((size,), 20.0), fields.e_tot.abs().square().sum(1)
    samples = Samples(list(range(size)), snr, [0] * size, fields.e_sca_mea, chi, intensity)
    sgd = partial(torch.optim.SGD, lr=5e-6, momentum=0.99)

    def take(module: Reconstructor, optimizer: torch.optim.Optimizer, read: Samples) -> None:
        optimizer.zero_grad()
        module.training_step(read)["loss"].backward()
        module.on_before_optimizer_step(optimizer)
        optimizer.step()

    steps = {}
    for name, (model, loss) in cases.items():
        torch.manual_seed(SEED)
        network = Network(geometry, {"_target_": "isp.models.BackPropagation"}, model)
        read = samples._replace(e_tot=fields.e_tot) if "e_tot" in loss.needs else samples
        module = Reconstructor(network, loss, sgd, halving, clip=3000)
        steps[name] = partial(take, module, sgd(network.parameters()), read)
        steps[name]()
    laps: dict[str, list[float]] = {name: [] for name in cases}
    for turn in range(settings.pick(1, 6, 30)):
        for name in np.roll(list(cases), turn):
            laps[name].append(timed(steps[name], 0)[0])
    return laps


def _row(what: str, ours: list[float], other: list[float], most: float) -> Row:
    ratios = np.divide(ours, other)
    notes = f"medians of {len(ratios)} rounds, of {ratios.min():.2f}x to {ratios.max():.2f}x"
    return Row(what, float(np.median(ours)), float(np.median(other)), notes, most=most)
