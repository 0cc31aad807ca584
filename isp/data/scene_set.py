"""A split of simulated scenes, cached as a folder of shards."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor
from torch.utils.data import Dataset
from tqdm.auto import tqdm

from isp import checks
from isp.data.shards import VOLUME_FIELDS, Shard, scene_bytes, write_kernel, write_shard
from isp.files import FORMAT_VERSION, digest, remove_partials, write_json
from isp.physics.geometry import Geometry
from isp.scenes import SPLITS, Family, draw

MAX_SCENES = 10_000_000
MAX_OPEN_SHARDS = 128
AMPLITUDES = (1e-12, 1e12)  # beyond which |field|^2 leaves single precision
SIZE_SAMPLE = 16  # scenes drawn to estimate a set's size


class Scene(NamedTuple):
    e_sca_mea: Tensor  # ([F,] S, R), without noise
    chi: Tensor  # (N, N)


@dataclass
class SceneSet(Dataset[Scene]):
    """`count` scenes of a family, simulated without noise when first asked for.

    The folder's name holds a hash of the contrast maps themselves and of all that turns them
    into fields. So no change, be it to a user's own family or files, can meet stale shards.

    Each item has the measurements `e_sca_mea` and the true contrast `chi`.

    Args:
        data_dir: the folder in which to keep the simulations.
        name: the start of this set's folder name.
        family: draws the scenes; see `isp.scenes`.
        split: "train", "val" or "test".
        oversample: as in `simulate`.
        fine_share: the share of scenes simulated with cells split 2 x 2 instead.
        volume_fields: which of "j", "e_tot" and "e_sca_doi" to store.
    """

    data_dir: Path
    name: str
    geometry: Geometry
    family: Family
    split: str
    count: int
    seed: int = 0
    oversample: int | str = 1
    fine_share: float = 0.0
    volume_fields: Sequence[str] = ()
    has_truth: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self.data_dir = Path(self.data_dir)
        checks.choice("split", self.split, SPLITS)
        checks.integer(f"data.{self.split}", self.count, 1, MAX_SCENES)
        checks.integer("data.seed", self.seed, 0)
        checks.number("data.fine_share", self.fine_share, 0, 1)
        if self.oversample != "auto":
            checks.integer('data.oversample, unless "auto",', self.oversample)
        if not AMPLITUDES[0] <= abs(self.geometry.amplitude) <= AMPLITUDES[1]:
            raise ValueError(
                f"scene sets need an amplitude from {AMPLITUDES[0]:g} to {AMPLITUDES[1]:g}, "
                f"got {abs(self.geometry.amplitude):g}"
            )
        names = checks.listed(self.volume_fields)
        self.volume_fields = sorted(
            {checks.choice("data.volume_fields", name, VOLUME_FIELDS) for name in names}
        )
        self.shard_size = 100 if set(self.volume_fields) - {"j"} else 500
        self._open: dict[tuple[int, int], Shard] = {}

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Scene:
        index = range(self.count)[index]
        return Scene(*(self.read(name, [index])[0] for name in Scene._fields))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open": {}}

    @cached_property
    def key(self) -> str:
        # At once, before drawing millions of scenes.
        held = 2 * 8 * min(self.count, self.shard_size) * self.geometry.pixels**2
        checks.fits_memory(f"a shard of {self.split} scenes", held)
        if not any(self.data_dir.glob(f"{self._stem}-*")):
            self._check_disk(self.count)
        maps = hashlib.sha256()
        for index in tqdm(range(self.count), f"Drawing {self._stem}", delay=2, leave=False):
            maps.update(self._draw(index).data)
        settings = [self.split, self.seed, self.oversample, self.fine_share, self.volume_fields]
        return digest([FORMAT_VERSION, self.geometry.to_dict(), settings, maps.hexdigest()])

    @cached_property
    def folder(self) -> Path:
        return self.data_dir / f"{self._stem}-{self.key}"

    @cached_property
    def paths(self) -> list[Path]:
        shards = -(-self.count // self.shard_size)
        return [self.folder / f"shard-{number:05d}.h5" for number in range(shards)]

    def generate(self, device: torch.device | str = "cpu", part: int = 0, parts: int = 1) -> None:
        """Simulate the missing shards among numbers part, part + parts, and so on.

        Jobs that ask for the same shards at once share the work: each skips those that another
        has locked, and then waits for them.
        """
        missing = [n for n in range(part, len(self.paths), parts) if not self.paths[n].exists()]
        if missing:
            scenes = sum(len(self._rows(number)) for number in missing)
            self._check_disk(scenes)
            (self.folder / ".locks").mkdir(parents=True, exist_ok=True)
            with tqdm(desc=f"Simulating {self._stem}", total=scenes, unit="scene") as bar:
                busy = [n for n in missing if not self._make(n, device, bar, timeout=0)]
                for number in busy:
                    self._make(number, device, bar, timeout=-1)
        manifest = self.folder / "manifest.json"
        if not manifest.exists() and all(path.exists() for path in self.paths):
            write_kernel(self.folder / "kernel.h5", self.geometry)
            contents = {"count": self.count, "shards": [path.name for path in self.paths]}
            write_json(
                manifest, self._attributes | contents | {"geometry": self.geometry.to_dict()}
            )

    def read(self, name: str, indices: Iterable[int]) -> Tensor:
        """One stored array for some scenes, stacked."""
        places = (divmod(index, self.shard_size) for index in indices)
        return torch.stack([self._shard(number).read(name, row) for number, row in places])

    @property
    def _stem(self) -> str:
        return re.sub(r"[^\w-]", "_", f"{self.name}-{self.split}-{self.count}")

    @property
    def _attributes(self) -> dict[str, Any]:
        return {"name": self.name, "split": self.split, "seed": self.seed, "key": self.key}

    def _rows(self, number: int) -> range:
        return range(self.count)[number * self.shard_size : (number + 1) * self.shard_size]

    def _draw(self, index: int) -> np.ndarray:
        return np.ascontiguousarray(draw(self.family, self.geometry, self.split, index, self.seed))

    def _check_disk(self, scenes: int) -> None:
        sample = [self._draw(index) != 0 for index in range(min(self.count, SIZE_SAMPLE))]
        size = scenes * scene_bytes(self.geometry, self.volume_fields, float(np.mean(sample)))
        checks.fits_disk(f"simulating {scenes:,} {self.split} scenes", size, self.data_dir)

    def _make(self, number: int, device: torch.device | str, bar: tqdm, timeout: float) -> bool:
        """Whether the shard exists on return; false if another job holds it past `timeout`."""
        path, rows = self.paths[number], self._rows(number)
        try:
            with FileLock(self.folder / ".locks" / path.stem, timeout=timeout):
                if path.exists():
                    bar.update(len(rows))
                    return True
                remove_partials(path)
                chi = torch.from_numpy(np.stack([self._draw(index) for index in rows])).to(device)
                fine = [int((n + 1) * self.fine_share) > int(n * self.fine_share) for n in rows]
                splits = [2 if is_fine else self.oversample for is_fine in fine]
                attributes = self._attributes | {"first": rows[0]}
                write_shard(
                    path, self.geometry, chi, splits, self.volume_fields, attributes, bar.update
                )
        except Timeout:
            return False
        return True

    def _shard(self, number: int) -> Shard:
        slot = (os.getpid(), number)  # a forked loader must not share its parent's handle
        if slot not in self._open:
            if len(self._open) >= MAX_OPEN_SHARDS:
                self._open.popitem()
            if not self.paths[number].exists():
                self.generate(part=number, parts=len(self.paths))
            self._open[slot] = Shard(self.paths[number], key=self.key, first=self._rows(number)[0])
        return self._open[slot]
