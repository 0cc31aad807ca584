"""Network-analyser scans of a phantom in a tank: generated rigs, and the tank of the test data.

Constants are chosen on the generated rigs; the tank is kept for scoring.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.constants import speed_of_light

import isp
from experiments.accuracy.runs import Runs
from isp.data.calibration import calibrate

SPLIT = 3  # data and truths come from a grid this much finer than the image's
UNTUNED = range(100, 108)  # seeds of rigs on which nothing was chosen


class Part(NamedTuple):
    """An ellipse of one tissue; lengths are in metres, and the centre is x + iy."""

    centre: complex
    radius: float
    eps_r: complex | isp.Debye
    aspect: float = 1.0

    def covers(self, geometry: isp.Geometry) -> NDArray:
        x, y = geometry.axis - self.centre.real, geometry.axis[:, None] - self.centre.imag
        return np.hypot(x, y / self.aspect) < self.radius


class Scans(NamedTuple):
    """Calibrated fields of a phantom, without and with its last part, the tumour."""

    geometry: isp.Geometry
    healthy: NDArray
    e_sca_mea: NDArray
    parts: Sequence[Part]


TANK = (Part(0, 0.05, 10 + 2j), Part(-0.015 - 0.008j, 0.018, 35 + 12j))
TUMOUR = Part(0.022 + 0.018j, 0.0075, 55 + 20j)


def painted(parts: Sequence[Part], geometry: isp.Geometry, frequency: float) -> NDArray:
    """eps_r (N, N), with NaN for the liquid. Later parts overwrite."""
    eps_r = np.full((geometry.pixels,) * 2, np.nan, np.complex64)
    for part in parts:
        eps_r[part.covers(geometry)] = part.eps_r(frequency) if callable(part.eps_r) else part.eps_r
    return eps_r


def truth(parts: Sequence[Part], geometry: isp.Geometry) -> NDArray:
    """eps_r (N, N) at the middle frequency, averaged over each cell."""
    fine = geometry.replace(pixels=SPLIT * geometry.pixels)
    eps_r = painted(parts, fine, geometry.frequencies[geometry.middle])
    eps_r = np.where(np.isnan(eps_r), geometry.eps_background, eps_r)
    return eps_r.reshape((geometry.pixels, SPLIT) * 2).mean((1, 3))


def generated(seed: int) -> Scans:
    """Fat with a gland and a tumour, which disperse if the seed is odd, in a Debye liquid."""
    rng = np.random.default_rng(seed)
    middle = rng.uniform(0.9e9, 2e9)
    frequencies = middle * (1 + rng.uniform(0.2, 0.4) * np.linspace(-1, 1, rng.integers(4, 8)))
    liquid = isp.Debye(*rng.uniform([4, 15, 10e-12, 0], [10, 40, 120e-12, 0.5]))
    size = rng.uniform(2.1, 3) * speed_of_light / middle / abs(liquid(middle)) ** 0.5
    antennas = isp.ring(int(rng.choice([12, 16, 20, 24])), size * rng.uniform(0.56, 0.75))
    geometry = isp.Geometry(
        *(speed_of_light / frequencies, size, 48, antennas, antennas),
        mask=1 - np.eye(len(antennas)),
        background=liquid,
        region={"radius": size / 2},
    )
    parts = _phantom(size, middle, bool(seed % 2), rng)
    fine = geometry.replace(pixels=SPLIT * geometry.pixels)
    fields = [
        isp.simulate(fine, oversample=1, eps_r=lambda f, n=n: painted(parts[:n], fine, f)).e_sca_mea  # type: ignore[misc]
        for n in (2, 3)
    ]
    direct = isp.total_field(geometry, np.zeros(geometry.data_shape))
    shape = (len(frequencies), 1, len(antennas))
    gains = rng.uniform(0.7, 1.3, shape) * np.exp(2j * np.pi * rng.random(shape))
    floor = 10 ** (-rng.uniform(35, 55) / 20) * abs(fields[1][geometry.middle]).mean()

    def recorded(field: NDArray | float) -> NDArray:
        noise = rng.normal(size=(*direct.shape, 2)) @ [floor, 1j * floor] / 2**0.5
        return (direct + field) * gains * gains.swapaxes(1, 2) + noise

    empty = recorded(0)
    factors = calibrate(geometry, empty, direct).factors
    healthy, sick = ((recorded(field) - empty) / factors * geometry.mask for field in fields)
    return Scans(geometry, healthy, sick, parts)


def _phantom(size: float, middle: float, disperses: bool, rng: np.random.Generator) -> list[Part]:
    def tissue(eps_r: float) -> complex | isp.Debye:
        model = isp.Debye(2 + eps_r / 8, eps_r * 7 / 8 - 2, 13e-12, eps_r * rng.uniform(0.01, 0.02))
        return model if disperses else model(middle)

    body, turn = size * rng.uniform(0.33, 0.44), np.exp(2j * np.pi * rng.random())
    aside = -turn * np.exp(1j * rng.uniform(-0.7, 0.7))
    return [
        Part(0, body, tissue(rng.uniform(6, 14)), rng.uniform(0.85, 1)),
        Part(0.35 * body * turn, body * rng.uniform(0.25, 0.4), tissue(rng.uniform(25, 42))),
        Part(0.52 * body * aside, body * rng.uniform(0.13, 0.22), tissue(rng.uniform(48, 62))),
    ]


def scores(scans: Scans, change: bool = True) -> dict[str, float]:
    """Of the default solver: errors as shares, the change's misses in metres, and seconds."""
    geometry, tumour = scans.geometry, scans.parts[-1]
    started = time.perf_counter()
    result = isp.reconstruct(geometry, scans.e_sca_mea)
    found = {"trusted": float(result.trusted), "seconds": time.perf_counter() - started}
    true = truth(scans.parts, geometry)
    inside, nominal = tumour.covers(geometry), painted([tumour], geometry, result.frequency)
    found["error"] = float(np.linalg.norm(result.eps_r - true) / np.linalg.norm(true))
    found["tumour"] = float(result.eps_r[inside].real.mean() / nominal[inside].real.mean() - 1)
    if change:
        moved = isp.reconstruct(geometry, scans.e_sca_mea, reference=scans.healthy)
        assert isinstance(moved, isp.Difference)
        row, column = np.unravel_index(abs(moved.change).argmax(), moved.change.shape)
        found["largest"] = abs(complex(*geometry.axis[[column, row]]) - tumour.centre)
        found["peak"] = abs(complex(*moved.peak) - tumour.centre)
    return found


def measured(folder: Path) -> Scans:
    """The tank of the test data."""
    healthy, sick = (
        isp.read_measurement(
            folder / name, geometry=folder / "rig.yaml", empty=folder / "empty.s16p"
        )
        for name in ("healthy.s16p", "object.s16p")
    )
    return Scans(sick.geometry, healthy.e_sca_mea, sick.e_sca_mea, (*TANK, TUMOUR))


def tanks(runs: Runs) -> Iterator[dict[str, str]]:
    """The tank; the same with its outline as the region; and the means of generated rigs."""
    tank = measured(runs.public / "tank")
    outlined = tank._replace(geometry=tank.geometry.replace(region={"radius": TANK[0].radius}))
    rows = {
        "the tank": [tank],
        "with its outline": [outlined],
        "generated": map(generated, UNTUNED),
    }
    for name, cases in rows.items():
        each = [scores(scans) for scans in cases]
        mean = {key: np.mean([one[key] for one in each]) for key in each[0]}
        yield {
            "scans": name,
            "error of eps_r": f"{mean['error']:.1%}",
            "of the tumour's mean": f"{mean['tumour']:+.0%}",
            "the change's peak is off by": f"{mean['peak'] * 1e3:.1f} mm",
            "its largest cell by": f"{mean['largest'] * 1e3:.1f} mm",
            "trusted": f"{mean['trusted'] * len(each):.0f} of {len(each)}",
            "time": f"{mean['seconds']:.1f} s",
        }
