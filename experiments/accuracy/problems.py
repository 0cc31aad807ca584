"""Ordinary imaging problems with their truths: generated ones, the scoring suite, and Austria.

Constants are chosen on `generated` problems; the suite is kept for scoring.
"""

from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import isp
from isp.scenes.shapes import cell_centres

RIGHT, WRONG = 0.35, 0.5  # contrast errors up to which an image is right, and over which wrong
KINDS = ("moderate", "strong", "band", "liquid", "soil", "lossy", "arc", "imperfect")
PIXELS = 32
SPLIT = 3  # data come from a grid this much finer than the image's
WAVELENGTH, BAND = 0.1, (0.2, 0.13, 0.1)  # metres; only sizes in wavelengths matter
EPS_R = {"strong": (3, 6), "band": (4, 10), "lossy": (2, 5)}
MODERATE_EPS_R = (1.3, 2.5)
TISSUES = (5.5 + 1j, 12 + 3j, 20 + 5j, 35 + 12j, 55 + 20j)  # fat, bone, marrow, gland, tumour
BURIED = (1, 2.5, 18 + 2j)  # a void, plastic, wet soil
GAIN_ERROR, POSITION_ERROR = 0.04, 0.6e-3  # standard deviations in an `imperfect` rig


class Case(NamedTuple):
    kind: str
    geometry: isp.Geometry
    e_sca_mea: NDArray  # ([F,] S, R), with noise
    eps_r: NDArray  # (N, N), area-weighted


def contrast_error(chi_hat: Any, case: Case) -> float:
    """||chi_hat - chi|| / ||chi||, so that finding nothing is an error of 1."""
    chi = case.eps_r / case.geometry.eps_background - 1
    return float(np.linalg.norm(np.asarray(chi_hat) - chi) / np.linalg.norm(chi))


def generated(seed: int) -> Case:
    """One to three ellipses, boxes and rings, seen with 20-35 dB of noise."""
    kind, rng = KINDS[seed % len(KINDS)], np.random.default_rng(seed)
    geometry = _rig(kind, rng)
    fine = geometry.replace(pixels=SPLIT * PIXELS)
    eps_r, gains = _objects(kind, fine, rng), np.ones(1)
    if kind == "imperfect":
        fine, gains = _as_built(fine, rng)
    return _measured(kind, geometry, fine, eps_r, rng.uniform(20, 35), seed, gains)


def suite(path: Path | str) -> list[Case]:
    """The problems of suite.h5, in the order of their names."""
    cases = []
    with h5py.File(path) as file:
        for name, group in file.items():
            values = {key: value[()] for key, value in group.items()}
            e_sca_mea, eps_r = values.pop("e_sca_mea"), values.pop("eps_r")
            geometry = isp.Geometry(pixels=len(eps_r), **values)
            cases.append(Case(name.partition("-")[0], geometry, e_sca_mea, eps_r))
    return cases


def austria(eps_r: float, seed: int = 0) -> Case:
    """Two disks above a ring, as the literature on strong scatterers has them, at 20 dB."""
    geometry = isp.Geometry(0.75, 2, 48, None, isp.ring(40, 3.75), plane_waves=np.arange(20) * 18)
    fine = geometry.replace(pixels=SPLIT * geometry.pixels)
    z = cell_centres(fine) * fine.size
    disks = np.minimum(abs(z - (0.3 + 0.6j)), abs(z - (-0.3 + 0.6j))) <= 0.2
    ring = (abs(z + 0.2j) >= 0.3) & (abs(z + 0.2j) <= 0.6)
    return _measured("austria", geometry, fine, np.where(disks | ring, eps_r, 1), 20, seed)


def _measured(
    kind: str,
    geometry: isp.Geometry,
    fine: isp.Geometry,
    eps_r: NDArray,
    snr: float,
    seed: int,
    gains: NDArray | float = 1.0,
) -> Case:
    """Simulate `eps_r` on `fine`, and pose the problem on `geometry`."""
    chi = np.where(eps_r == fine.eps_background, 0, eps_r / fine.eps_background - 1).astype(
        np.complex64
    )
    clean = (isp.simulate(fine, chi, oversample=1).e_sca_mea * gains).astype(np.complex64)
    truth = eps_r.reshape((geometry.pixels, SPLIT) * 2).mean((1, 3)).astype(np.complex64)
    return Case(kind, geometry, isp.add_noise(geometry, clean, snr, seed=seed), truth)


def _rig(kind: str, rng: Generator) -> isp.Geometry:
    background: complex = 1
    if kind == "liquid":
        background = complex(rng.uniform(45, 78), rng.uniform(8, 18))
    elif kind == "soil":
        background = complex(rng.uniform(5, 9), rng.uniform(0.1, 0.6))
    in_air = background == 1
    wavelengths_a_side = rng.uniform(1.6, 2.8) if in_air else rng.uniform(2, 3.1)
    size = wavelengths_a_side * WAVELENGTH / np.sqrt(background).real
    radii = size * (rng.uniform(1.2, 5, 2) if in_air else rng.uniform(0.8, 1.2, 2))
    count, start = int(rng.integers(14, 29)), rng.uniform(0, 360)
    span = rng.uniform(80, 180) if kind == "arc" else 360
    sources = isp.ring(count, radii[0], start, span)
    antennas: dict[str, Any] = {"sources": sources, "receivers": sources}
    layout = rng.random()
    if layout < 0.55:  # each antenna sends and receives, but not both at once
        antennas["mask"] = ~np.eye(count, dtype=bool)
    elif layout > 0.65:
        antennas["receivers"] = isp.ring(int(rng.integers(20, 45)), radii[1], start, span)
        if layout > 0.88 and in_air:
            antennas |= {"sources": None, "plane_waves": np.angle(-sources @ [1, 1j], deg=True)}
    several = kind == "band" or (kind == "arc" and rng.random() < 0.4)
    wavelength = BAND if several else WAVELENGTH
    return isp.Geometry(wavelength, size, PIXELS, background=background, **antennas)


def _as_built(geometry: isp.Geometry, rng: Generator) -> tuple[isp.Geometry, NDArray]:
    """The rig with its antennas misplaced, and the gain (S, R) of each pair."""

    def moved(positions: NDArray) -> NDArray:
        return positions + rng.normal(0, POSITION_ERROR, positions.shape)

    def gains(count: int) -> NDArray:
        return 1 + rng.normal(0, GAIN_ERROR / np.sqrt(2), (count, 2)) @ [1, 1j]

    sending, receiving = map(gains, geometry.data_shape)
    receivers = moved(geometry.receivers)
    if len(geometry.transceivers[0]) == len(receivers):
        return geometry.replace(sources=receivers, receivers=receivers), np.outer(sending, sending)
    sources = None if geometry.sources is None else moved(geometry.sources)
    return geometry.replace(sources=sources, receivers=receivers), np.outer(sending, receiving)


def _objects(kind: str, geometry: isp.Geometry, rng: Generator) -> NDArray:
    """eps_r (N, N). Lengths are in sides of the domain, and later parts overwrite."""
    eps_r = np.full((geometry.pixels,) * 2, geometry.eps_background)
    largest = 0.3 if kind in ("liquid", "soil") else 0.22
    for part in range(rng.integers(1, 4)):
        is_body = kind == "liquid" and part == 0  # of fat or bone, with the other parts on it
        half_width = rng.uniform(0.22 if is_body else 0.1, largest)
        if kind == "liquid" and not is_body:
            half_width /= 2
        centre = rng.uniform(0, min(0.42 - half_width, 0.24)) * np.exp(2j * np.pi * rng.random())
        z = (cell_centres(geometry) - centre) * np.exp(2j * np.pi * rng.random()) / half_width
        stretched = z.real + 1j * z.imag / rng.uniform(0.55, 1)
        ellipse = abs(stretched) <= 1
        box = np.maximum(abs(stretched.real), abs(stretched.imag)) <= 0.8
        ring = (abs(z) <= 1) & (abs(z) >= rng.uniform(0.35, 0.6))
        eps_r[(ellipse, box, ring)[rng.integers(3)]] = _material(kind, is_body, rng)
    return eps_r


def _material(kind: str, is_body: bool, rng: Generator) -> complex:
    if kind == "liquid":
        return TISSUES[rng.integers(2 if is_body else len(TISSUES))]
    if kind == "soil":
        return BURIED[rng.integers(len(BURIED))]
    loss = rng.uniform(0.5, 2) if kind == "lossy" else 0
    return complex(rng.uniform(*EPS_R.get(kind, MODERATE_EPS_R)), loss)
