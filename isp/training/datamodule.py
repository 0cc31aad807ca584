"""Batches from the shards, with all that is random derived from (seed, epoch, sample)."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from isp import checks, devices
from isp.data.measurement_set import MeasurementSet
from isp.data.scene_set import SceneSet
from isp.data.shards import VOLUME_FIELDS
from isp.losses import NO_TRUTH
from isp.physics.noise import seed_of
from isp.physics.symmetry import symmetries

type Scenes = SceneSet | MeasurementSet
SHUFFLE, TRAINING, VALIDATION = range(3)  # random streams
START = "fork" if sys.platform == "linux" else "spawn"


class Samples(NamedTuple):
    """B stored scenes, with each one's random choices for this epoch. What was not read is None."""

    seeds: list[int]  # of its noise
    snr: Tensor | None  # dB
    views: list[int]  # which of the geometry's symmetries
    e_sca_mea: Tensor
    chi: Tensor | None = None
    intensity: Tensor | None = None
    j: Tensor | None = None
    e_tot: Tensor | None = None
    e_sca_doi: Tensor | None = None


def stored_names(needs: Collection[str], scenes: Scenes) -> set[str]:
    """The arrays to read for a loss's needs. Any volume field follows from J or E_tot."""
    known = ("e_sca_mea", "chi", "intensity", *VOLUME_FIELDS)
    names = {checks.choice("a loss's needs", name, known) for name in needs} | {"e_sca_mea"}
    if not scenes.has_truth:
        if len(names) > 1:
            raise ValueError(NO_TRUTH)
        return names
    if names - {"e_sca_mea", "chi"} and not scenes.volume_fields:
        raise ValueError(
            f"the loss needs {', '.join(needs)}, so data.volume_fields must hold at least j"
        )
    if volumes := names & set(VOLUME_FIELDS):  # the others cost less to derive than to read
        usable = [name for name in ("e_tot", "e_sca_doi", "j") if name in scenes.volume_fields]
        names = names - volumes | {next((n for n in usable if n in volumes), usable[0])}
    return names | {"chi"}


class Batches(Dataset[Samples]):
    """Maps (epoch, scene indices) to `Samples`."""

    def __init__(
        self,
        scenes: Scenes,
        names: Collection[str],
        snr: tuple[float, float] | None,
        views: int,
        seed: int,
    ) -> None:
        self.scenes, self.names, self.snr, self.views, self.seed = scenes, names, snr, views, seed
        self.held: dict[str, Tensor] = {}

    def preload(self, device: torch.device) -> None:
        everything = range(len(self.scenes))
        size = len(everything) * sum(self.scenes.read(name, [0]).nbytes for name in self.names)
        checks.fits_memory("trainer.preload", 2 * size)
        devices.fits("trainer.preload", size, device)
        self.held = {name: self.scenes.read(name, everything).to(device) for name in self.names}

    def __getitem__(self, item: tuple[int, list[int]]) -> Samples:
        epoch, indices = item
        if self.held:
            rows = devices.sent(indices, self.held["e_sca_mea"].device)
            arrays = {name: values[rows] for name, values in self.held.items()}
        else:
            arrays = {name: self.scenes.read(name, indices) for name in self.names}
        stream = TRAINING if self.scenes.split == "train" else VALIDATION
        seeds = [seed_of(self.seed, stream, epoch, index) for index in indices]
        rngs = [np.random.default_rng(seed) for seed in seeds]
        views = [int(rng.integers(self.views)) for rng in rngs]
        snr = torch.tensor([rng.uniform(*self.snr) for rng in rngs]) if self.snr else None
        return Samples(seeds, snr, views, **arrays)


class EpochOrder(Sampler[tuple[int, list[int]]]):
    """Shuffled whole batches; each process takes an equal share of each."""

    def __init__(
        self, count: int, size: int, seed: int, epoch: Callable[[], int], rank: int, world: int
    ) -> None:
        self.count, self.size, self.seed, self.epoch = count, min(size, count), seed, epoch
        self.rank, self.world = rank, world

    def __len__(self) -> int:
        return self.count // self.size

    def __iter__(self) -> Iterator[tuple[int, list[int]]]:
        epoch = self.epoch()
        order = np.random.default_rng(seed_of(self.seed, SHUFFLE, epoch)).permutation(self.count)
        for batch in order[: len(self) * self.size].reshape(len(self), -1):
            yield epoch, batch[self.rank :: self.world].tolist()


class ScatteringData(pl.LightningDataModule):
    """Streams the training and validation sets, reading only what the loss needs.

    Args:
        snr: in dB: None, a number, or a range from which each sample draws its own.
        augment: show each scene in a random one of the geometry's symmetric views.
        preload: hold both sets' arrays on the device, in place of streaming them.

    Attributes:
        epoch: returns how many epochs have ended.
    """

    def __init__(
        self,
        train: Scenes,
        val: Scenes,
        needs: Collection[str],
        snr: float | Sequence[float] | None,
        batch_size: int,
        augment: bool,
        seed: int,
        workers: int,
        preload: bool,
    ) -> None:
        super().__init__()
        levels = None if snr is None else checks.interval("snr", snr)
        views = len(symmetries(train.geometry)) if augment else 1
        self.train = Batches(train, stored_names(needs, train), levels, views, seed)
        self.val = Batches(val, stored_names((), val), levels, 1, seed)
        self.batch_size, self.seed = batch_size, seed
        self.workers, self.preload = 0 if preload else workers, preload
        self.epoch: Callable[[], int] = lambda: self.trainer.current_epoch if self.trainer else 0

    def train_dataloader(self) -> DataLoader:
        trainer = self.trainer
        assert trainer is not None
        for batches in (self.train, self.val) if self.preload else ():
            batches.preload(trainer.strategy.root_device)
        order = EpochOrder(
            len(self.train.scenes),
            self.batch_size,
            self.seed,
            lambda: self.epoch(),
            trainer.global_rank,
            trainer.world_size,
        )
        return DataLoader(
            self.train,
            batch_size=None,
            sampler=order,
            num_workers=self.workers,
            # Under joblib the default is loky, which cannot start a loader.
            multiprocessing_context=START if self.workers else None,
            persistent_workers=bool(self.workers),  # a spawned one takes seconds to import torch
            generator=torch.Generator(),  # or a resume would shift the global random stream
        )

    def val_dataloader(self) -> DataLoader:
        """Every process scores every scene, with the same noise in each epoch."""
        indices = torch.arange(len(self.val.scenes)).split(self.batch_size)
        return DataLoader(self.val, batch_size=None, sampler=[(0, i.tolist()) for i in indices])
