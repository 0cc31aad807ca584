"""The API's speeds that need no peer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import hankel1, jv

import isp
from experiments.bench.measure import SEED, Settings, digits, error, timed
from experiments.bench.report import Row


def dense(settings: Settings) -> Iterator[Row]:
    """E_tot of digits, beside an LU solve on all cells whose Green's matrix is ready."""
    geometry = settings.geometry.replace(kernel="richmond")
    maps = torch.tensor(digits(geometry, settings.pick(2, 64, 512)))
    green, incident = _dense_system(geometry)

    def ours(chi: torch.Tensor) -> Any:
        return isp.simulate(geometry, chi, oversample=1).e_tot

    def lu() -> torch.Tensor:
        matrix = green * -maps[0].flatten()
        matrix.diagonal().add_(1)
        return torch.linalg.solve(matrix, incident).T.reshape(-1, *maps.shape[1:])

    other, exact = timed(lu, settings.pick(0, 3, 10))
    notes = f"E_tot differs by {error(ours(maps[0]).numpy(), exact.numpy()):.0e}"
    batched = timed(partial(ours, maps), settings.pick(0, 2, 2))[0] / len(maps)
    single = timed(lambda: [ours(chi).shape for chi in maps], 0)[0] / len(maps)
    yield Row(f"a digit with E_tot, in a batch of {len(maps)}", batched, other, notes, speedup=100)
    yield Row(f"a digit with E_tot, alone, mean of {len(maps)}", single, other, notes, speedup=100)


def bp(settings: Settings) -> Iterator[Row]:
    """BP on a batch of digits at 20 dB."""
    yield _batch(settings, "BP", 4e-3, method="bp")


def network(settings: Settings) -> Iterator[Row]:
    """The shipped network on a batch of digits at 20 dB."""
    yield _batch(settings, "the network, one view", method="network", views=1)
    yield _batch(settings, "the network, its default views", method="network")


def _batch(settings: Settings, name: str, most: float | None = None, **options: Any) -> Row:
    geometry = isp.Geometry.paper()
    maps = digits(geometry, settings.pick(2, 32, 512))
    data = isp.add_noise(geometry, isp.simulate(geometry, maps, 1).e_sca_mea, 20, SEED)
    isp.reconstruct(geometry, data[:8], **options)
    seconds, result = timed(partial(isp.reconstruct, geometry, data, **options))
    notes = f"mean MSE {np.mean(np.abs(result.chi - maps) ** 2):.3f}"
    what = f"{name}, a scene in a batch of {len(maps)}"
    return Row(what, seconds / len(maps), None, notes, most=most)


def _dense_system(geometry: isp.Geometry) -> tuple[torch.Tensor, torch.Tensor]:
    """Richmond's G_DOI (N^2, N^2) and E_inc (N^2, S), written apart from the package's."""
    assert geometry.sources is not None
    k, n, h = geometry.wavenumber.real, geometry.pixels, geometry.cell_size
    ka, steps = k * h / np.sqrt(np.pi), np.arange(n)
    by_offset = jv(1, ka) * hankel1(0, k * h * np.hypot(steps[:, None], steps))
    by_offset[0, 0] = hankel1(1, ka) + 2j / (np.pi * ka)
    by_offset = (0.5j * np.pi * ka * by_offset).astype(np.complex64)
    apart = np.abs(steps[:, None] - steps)
    green = by_offset[apart[:, None, :, None], apart[None, :, None, :]].reshape(n * n, n * n)
    cells = (geometry.axis + 1j * geometry.axis[:, None]).reshape(-1, 1)
    incident = 0.25j * hankel1(0, k * np.abs(cells - geometry.sources @ [1, 1j]))
    return torch.tensor(green), torch.tensor(incident, dtype=torch.complex64)
