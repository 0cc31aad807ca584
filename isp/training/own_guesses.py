"""Training a corrector on its own earlier guesses."""

from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from isp.losses import Batch
from isp.models.corrector import Corrector, Rig, bounded
from isp.physics.green import DATA
from isp.physics.noise import noisy
from isp.training.datamodule import Samples
from isp.training.module import Reconstructor
from isp.training.rigs import RandomRigs

KNOWN = [field.name for field in fields(Batch) if field.name != "physics"]


class OnOwnGuesses(Reconstructor):
    """Each step corrects a pool of scenes once, and each keeps its new guess for the next step.

    A batch enters with empty guesses, and takes the places of random scenes. So the pool holds
    guesses of every age, and every forward solve gives a gradient. The sample pool is that of
    Mordvintsev and others, "Growing neural cellular automata", Distill (2020). It starts afresh
    in each epoch, so that a resume is exact.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pool: dict[str, Tensor] = {}
        count = self.corrector.rigs
        self.rigs = RandomRigs(self.network.geometry, count) if count else None

    @property
    def corrector(self) -> Corrector:
        return self.network.model

    def on_train_epoch_start(self) -> None:
        self.pool = {}

    def predict(self, samples: Samples) -> tuple[Tensor, Batch]:
        entering, places = self._admit(samples), self._places(len(samples.seeds))
        pool, corrector, physics = self.pool, self.corrector, self.physics
        assert physics is not None
        for name, values in entering.items():
            if name in pool:
                pool[name][places] = values
            else:
                pool[name] = torch.cat([values] * corrector.lifetime)
        rig = Rig(*(pool[name] for name in Rig._fields)) if self.rigs else None
        now = corrector.evidence(pool["guess"], pool["data"], physics, rig).images
        if "first" in pool:
            pool["first"][places] = corrector.overview(now[places])
        else:
            pool["first"] = corrector.overview(now)
        chi_hat = corrector.correct(pool["guess"], pool["first"], now, self.global_step)
        chi_hat = chi_hat if rig is None else chi_hat * rig.domain
        pool["guess"] = bounded(chi_hat.detach())
        return chi_hat, Batch(physics, **{name: pool[name] for name in KNOWN if name in pool})

    def _places(self, count: int) -> Tensor:
        return torch.randperm(count * self.corrector.lifetime)[:count].to(self.device)

    def _admit(self, samples: Samples) -> dict[str, Tensor]:
        """What the pool keeps of new scenes."""
        batch = self.observe(samples)
        kept = {name: values for name in KNOWN if (values := getattr(batch, name)) is not None}
        data = batch.e_sca_mea
        if self.rigs:
            rig = self.rigs.draw(batch.chi)
            data, kept = rig.measure(samples.e_sca_mea), kept | rig._asdict()
            if samples.snr is not None:
                data = noisy(data, DATA, samples.snr, samples.seeds, rig.mask)
        empty = data.new_zeros(len(data), *(batch.physics.geometry.pixels,) * 2)
        return kept | {"data": data, "guess": empty}
