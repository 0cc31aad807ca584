"""One shard: an HDF5 file of simulated scenes. docs/formats.md describes it."""

import json
import math
import weakref
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from isp.data.hdf5 import writing
from isp.files import check_version
from isp.physics.arrays import abs2
from isp.physics.forward import simulate
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics

VOLUME_FIELDS = ("j", "e_tot", "e_sca_doi")
COMPRESSED = ("chi", "j")  # mostly zeros
BYTES_AT_ONCE = {True: 24e6, False: 250e6}  # of one volume field while simulating, by is_cpu


def scene_bytes(geometry: Geometry, volume_fields: Collection[str], filled: float) -> float:
    """A scene's size on disk, if the share `filled` of its cells is not background."""
    *lighting, receivers = geometry.data_shape
    volumes = sum(filled if name in COMPRESSED else 1 for name in volume_fields)
    fields, parts = math.prod(lighting), 2 if geometry.polarisation == "TE" else 1
    return 8 * (geometry.pixels**2 * (1.5 + filled + fields * volumes * parts) + fields * receivers)


def write_shard(
    path: Path,
    geometry: Geometry,
    chi: Tensor,
    oversample: list[int | str],
    volume_fields: Collection[str],
    attributes: dict[str, Any],
    advance: Callable[[int], object],
) -> None:
    """Simulate the scenes chi (B, N, N), each with its `oversample`, and store them at `path`."""
    physics = Physics(geometry, chi)
    step = max(1, int(BYTES_AT_ONCE[chi.is_cpu] / physics.ops.e_inc.nbytes))
    order = chi.count_nonzero(dim=(1, 2)).argsort(stable=True).tolist()  # like sizes go together
    with writing(path, **attributes) as (file, signals):
        file.create_dataset("geometry", data=json.dumps(geometry.to_dict()))
        for split in dict.fromkeys(oversample):
            group = [index for index in order if oversample[index] == split]
            for start in range(0, len(group), step):
                rows = sorted(group[start : start + step])
                with signals.released():
                    arrays = _simulated(physics, chi[rows], split, volume_fields)
                for name, values in arrays.items():
                    if name not in file:
                        _create_dataset(file, name, len(chi), values)
                    for row, value in zip(rows, values, strict=True):
                        file[name][row] = value
                advance(len(rows))


def _create_dataset(file: h5py.File, name: str, count: int, like: NDArray) -> None:
    shape = like.shape[1:]
    lost = 0 if like.dtype.kind == "i" else np.nan  # what a lost chunk reads as
    file.create_dataset(
        name,
        (count, *shape),
        like.dtype,
        chunks=(1, *shape) if shape else (count,),
        # zlib verifies a checksum even at level 0. HDF5's own accepts a chunk wiped to zeros.
        compression="gzip",
        compression_opts=int(name in COMPRESSED),
        fillvalue=np.array(lost, like.dtype),
    )


def _simulated(
    physics: Physics, chi: Tensor, oversample: int | str, volume_fields: Collection[str]
) -> dict[str, NDArray]:
    fields = simulate(physics.geometry, chi, oversample)
    arrays = {
        "chi": chi,
        "e_sca_mea": fields.e_sca_mea,
        "bp": physics.backpropagate(fields.e_sca_mea).mean(1),
        "oversample": fields.oversample,
    }
    if volume_fields:
        arrays["intensity"] = abs2(fields.e_tot).flatten(1, -3).sum(1)
    arrays |= {name: getattr(fields, name) for name in volume_fields}
    return {name: values.numpy(force=True) for name, values in arrays.items()}


def write_kernel(path: Path, geometry: Geometry) -> None:
    green = Physics(geometry).ops
    kernels = green.join([ops.kernel for ops in green], green.each[0].kernel.ndim).numpy()
    with writing(path) as (file, _):
        file.create_dataset("g_doi", data=kernels, fletcher32=True)


class Shard:
    """A shard, open for reading. Every read is verified against its checksum.

    Args:
        expected: attributes that the file must have.
    """

    def __init__(self, path: Path, **expected: Any) -> None:
        self.path = path
        stream = path.open("rb", buffering=0)  # what keeps it from opening is not damage
        closing = ExitStack()
        closing.enter_context(stream)
        weakref.finalize(self, closing.close)
        try:
            self._file = closing.enter_context(h5py.File(stream, "r", rdcc_nbytes=0))
            self.attributes = dict(self._file.attrs)
        except (OSError, KeyError, RuntimeError, OverflowError) as error:
            raise self._damaged(error) from error
        check_version(path, self.attributes.get("format_version"))
        if any(self.attributes.get(name) != value for name, value in expected.items()):
            raise self._damaged("it holds other scenes")
        self._datasets: dict[str, h5py.Dataset] = {}

    @property
    def geometry(self) -> Geometry:
        return Geometry(**json.loads(self._file["geometry"][()]))

    def read(self, name: str, row: int) -> Tensor:
        try:
            if name not in self._datasets:
                self._datasets[name] = self._file[name]
            values = np.asarray(self._datasets[name][row])
        except (OSError, KeyError, IndexError, RuntimeError) as error:
            raise self._damaged(error) from error
        if np.isnan(values.flat[0]):
            raise self._damaged(f"{name} lacks row {row}")
        return torch.from_numpy(values)

    def _damaged(self, error: Exception | str) -> ValueError:
        return ValueError(
            f"the shard {self.path} is damaged ({error}). Delete it, and the same command "
            "simulates it again"
        )
