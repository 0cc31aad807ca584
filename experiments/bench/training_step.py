"""The cost of the physics-guided losses."""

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

TARGETS = {"current": 1.05, "field": 1.4}


def step(settings: Settings) -> Iterator[Row]:
    """Whole steps of the paper's U-Net at 20 dB, from noise to SGD, the losses taking turns."""
    geometry, size = settings.geometry, settings.pick(2, 16, 16)
    chi = torch.tensor(digits(geometry, size))
    fields: Any = isp.simulate(geometry, chi, oversample=1)
    snr, intensity = torch.full((size,), 20.0), fields.e_tot.abs().square().sum(1)
    samples = Samples(list(range(size)), snr, [0] * size, fields.e_sca_mea, chi, intensity)
    torch.manual_seed(SEED)
    unet = {"_target_": "isp.models.UNet", "widths": [64, 128, 256]}
    network = Network(geometry, {"_target_": "isp.models.BackPropagation"}, unet)
    sgd = partial(torch.optim.SGD, lr=5e-6, momentum=0.99)
    optimizer = sgd(network.parameters())

    def take(loss: Any) -> None:
        module = Reconstructor(network, loss, sgd, halving, clip=3000)
        optimizer.zero_grad()
        read = samples._replace(e_tot=fields.e_tot) if "e_tot" in loss.needs else samples
        module.training_step(read)["loss"].backward()
        module.on_before_optimizer_step(optimizer)
        optimizer.step()

    losses = {"contrast": ContrastLoss(), "current": CurrentLoss(), "field": FieldLoss()}
    take(losses["field"])
    laps: dict[str, list[float]] = {name: [] for name in losses}
    for turn in range(settings.pick(1, 6, 30)):
        for name in np.roll(list(losses), turn):
            laps[name].append(timed(partial(take, losses[name]), 0)[0])
    for name, most in TARGETS.items():
        ratios = np.divide(laps[name], laps["contrast"])
        notes = f"medians of {len(ratios)} rounds, of {ratios.min():.2f}x to {ratios.max():.2f}x"
        ours, other = (float(np.median(laps[key])) for key in (name, "contrast"))
        yield Row(f"a step of {size}, {name} loss against contrast", ours, other, notes, most=most)
