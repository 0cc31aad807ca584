"""A folder of measurements of unknown objects, as training data."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from tqdm.auto import tqdm

from isp import checks
from isp.data.readers import read_measurement
from isp.data.readers.touchstone import SUFFIX
from isp.files import digest
from isp.physics.geometry import Geometry
from isp.scenes.family import split_indices

SUFFIXES = (".mat", ".npz", ".h5", ".hdf5", ".csv", ".tsv", ".xlsx", ".exp")


@dataclass(frozen=True)
class MeasurementSet(Dataset[Tensor]):
    """One split of the measurements, (count, [F,] S, R). It is read as a `SceneSet` is."""

    name: str
    geometry: Geometry
    split: str
    e_sca_mea: Tensor
    has_truth: ClassVar[bool] = False
    volume_fields: ClassVar[tuple[str, ...]] = ()

    def __len__(self) -> int:
        return len(self.e_sca_mea)

    def __getitem__(self, index: int) -> Tensor:
        return self.e_sca_mea[index]

    @property
    def key(self) -> str:
        return digest([self.geometry.to_dict(), sha256(self.e_sca_mea.numpy().data).hexdigest()])

    def generate(self, device: torch.device | str = "cpu") -> None:
        """There is nothing to simulate."""

    def read(self, name: str, indices: Iterable[int]) -> Tensor:
        checks.choice("what a measurement holds", name, ("e_sca_mea",))
        return self.e_sca_mea[list(indices)]


def read_folder(
    folder: str | Path, pattern: str | None = None, **options: Any
) -> dict[str, MeasurementSet]:
    """The files in `folder`, one measurement each and all of one set-up, split 80/10/10.

    Args:
        pattern: of the files' names, such as "scan*.txt". Default: Touchstone, and `SUFFIXES`.
        options: as for `read_measurement`.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise ValueError(f"there is no folder of measurements at {folder}")
    paths = sorted(
        path
        for path in folder.glob(pattern or "*")
        if path.is_file()
        and not path.name.startswith((".", "~$"))  # hidden files, and a spreadsheet's lock
        and (pattern or path.suffix.lower() in SUFFIXES or SUFFIX.fullmatch(path.suffix))
    )
    if len(paths) < 3:
        raise ValueError(
            f"{folder} holds {len(paths)} files like {pattern or ', '.join(SUFFIXES)}, and the "
            "three splits need three: check data.folder and data.pattern"
        )
    geometry = read_measurement(paths[0], **options).geometry
    shape = (len(paths), *geometry.data_shape)
    checks.fits_memory(f"the measurements in {folder}", 2 * 8 * np.prod(shape, dtype=float))
    fields = np.empty(shape, np.complex64)
    for n, path in enumerate(tqdm(paths, f"Reading {folder}", unit="file", delay=2)):
        measurement = read_measurement(path, **options)
        if differences := geometry.differences(measurement.geometry):
            raise ValueError(
                f"a network needs one set-up, and {path.name} differs from {paths[0].name} in "
                f"{', '.join(differences)}"
            )
        fields[n] = measurement.e_sca_mea
    return {
        split: MeasurementSet("measurements", geometry, split, torch.from_numpy(fields[indices]))
        for split, indices in split_indices(len(paths)).items()
    }
