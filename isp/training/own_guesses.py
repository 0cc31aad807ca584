"""Training a corrector on its own earlier guesses."""

from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from isp import devices
from isp.losses import Batch
from isp.models.corrector import Corrector, Rig, bounded
from isp.physics.green import DATA
from isp.physics.noise import noisy
from isp.training.datamodule import Samples
from isp.training.module import Reconstructor
from isp.training.rigs import RandomRigs

KNOWN = [field.name for field in fields(Batch) if field.name != "physics"]
REPLAY = 2  # guesses trained on for each that is simulated, which costs about as much
TURNOVER = 96  # steps that a scene stays in the pool, so that batches have little in common


class OnOwnGuesses(Reconstructor):
    """Each step corrects some guesses from a pool of scenes, and half of them keep the result.

    A batch enters with empty guesses, and takes the places of random scenes. So the pool holds
    guesses of every age. The sample pool is that of Mordvintsev and others, "Growing neural
    cellular automata", Distill (2020). It starts afresh in each epoch, so that a resume is exact.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pool: dict[str, Tensor] = {}
        self.filled, count = 0, self.corrector.rigs
        self.rigs = RandomRigs(self.network.geometry, count) if count else None

    @property
    def corrector(self) -> Corrector:
        return self.network.model

    def on_train_start(self) -> None:
        # Saturated gates give subnormal gradients, which slow a CPU's convolutions by a third.
        torch.set_flush_denormal(True)

    def teardown(self, stage: str) -> None:
        torch.set_flush_denormal(False)

    def on_train_epoch_start(self) -> None:
        self.pool, self.filled = {}, 0

    def predict(self, samples: Samples) -> tuple[Tensor, Batch]:
        count, corrector = len(samples.seeds), self.corrector
        self._enter(self._admit(samples), count)
        trained = REPLAY * corrector.lifetime * count
        chosen = torch.randperm(self.filled)[torch.arange(trained) % self.filled].to(self.device)
        scenes = {name: values[chosen] for name, values in self.pool.items()}
        chi_hat = corrector.correct(
            scenes["guess"], scenes["first"], scenes["now"], self.global_step
        )
        chi_hat = chi_hat * scenes["domain"] if self.rigs else chi_hat
        moving = slice(min((corrector.lifetime - 1) * count, self.filled))
        self.advance(chosen[moving], bounded(chi_hat[moving].detach()))
        assert self.physics is not None
        return chi_hat, Batch(self.physics, **{n: scenes[n] for n in KNOWN if n in scenes})

    def advance(self, places: Tensor, guess: Tensor) -> None:
        """Give those scenes of the pool a new guess, and its evidence."""
        if len(places):
            names = ["data", *(Rig._fields if self.rigs else ())]
            scenes = {name: self.pool[name][places] for name in names} | {"guess": guess}
            self.pool["guess"][places], self.pool["now"][places] = guess, self._evidence(scenes)

    def _evidence(self, scenes: dict[str, Tensor]) -> Tensor:
        assert self.physics is not None
        rig = Rig(*(scenes[name] for name in Rig._fields)) if self.rigs else None
        return self.corrector.evidence(scenes["guess"], scenes["data"], self.physics, rig).images

    def _enter(self, scenes: dict[str, Tensor], count: int) -> None:
        """Into free places, or once there are none, into random ones."""
        size = TURNOVER * count
        free = torch.arange(self.filled, size)
        places = (free if len(free) else torch.randperm(size))[:count].to(self.device)
        for name, values in scenes.items():
            if name not in self.pool:
                shape = (size, *values.shape[1:])
                devices.fits("the pool of guesses", 2 * TURNOVER * values.nbytes, self.device)
                self.pool[name] = values.new_empty(shape)
            self.pool[name][places] = values
        self.filled = min(self.filled + count, size)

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
        kept |= {"data": data, "guess": empty}
        now = self._evidence(kept)
        return kept | {"first": self.corrector.overview(now), "now": now}
