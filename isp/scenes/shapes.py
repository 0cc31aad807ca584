"""Geometric scenes.

Lengths are fractions of the domain's side, so a family fits any geometry; in the paper's, the
side is 5.6 wavelengths. Points are complex numbers x + iy. Later parts overwrite earlier ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from isp import checks
from isp.physics.geometry import Geometry
from isp.scenes.family import Materials

WAVELENGTH = 1 / 5.6  # the paper's, in sides


def cell_centres(geometry: Geometry) -> NDArray:
    axis = geometry.axis / geometry.size
    return axis + 1j * axis[:, None]


def disk_coverage(
    geometry: Geometry, radius: float, centre: tuple[float, float] = (0.0, 0.0)
) -> NDArray:
    """The share of each cell's area (N, N) inside a disk given in metres, by 16 x 16 samples."""
    offsets = (np.arange(16) - 7.5) / 16 * geometry.cell_size
    fine = (geometry.axis[:, None] + offsets).ravel()
    inside = (fine - centre[0]) ** 2 + (fine[:, None] - centre[1]) ** 2 <= radius**2
    return inside.reshape(geometry.pixels, 16, geometry.pixels, 16).mean((1, 3))


@dataclass
class _Scattered(Materials):
    """Parts at random places, wholly inside the domain, each of its own material.

    Args:
        parts: range of their number.
        radius: range of the radius of each part's circumscribed circle.
    """

    parts: Sequence[int] = (1, 3)
    radius: Sequence[float] = (0.1 * WAVELENGTH, 1.6 * WAVELENGTH)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._parts = [int(end) for end in checks.interval("parts", self.parts, 1, 1000)]
        self._radius = checks.interval("radius, in sides of the domain,", self.radius, 1e-4, 0.5)

    def __call__(self, geometry: Geometry, split: str, index: int, rng: Generator) -> NDArray:
        points = cell_centres(geometry)
        scene = np.ones(points.shape, complex)
        for _ in range(rng.integers(self._parts[0], self._parts[1] + 1)):
            radius = rng.uniform(*self._radius)
            centre = complex(*rng.uniform(radius - 0.5, 0.5 - radius, 2))
            turn = np.exp(2j * np.pi * rng.random())
            self.paint(scene, (points - centre) * turn / radius, rng)
        return scene

    def paint(self, scene: NDArray, z: NDArray, rng: Generator) -> None:
        """Draw one part into `scene`, within |z| <= 1."""
        raise NotImplementedError


@dataclass
class Polygons(_Scattered):
    """The paper's regular polygons of three to seven sides."""

    def paint(self, scene: NDArray, z: NDArray, rng: Generator) -> None:
        sides = rng.integers(3, 8)
        normals = np.exp(2j * np.pi * np.arange(sides) / sides)
        reach = (z * normals[:, None, None]).real.max(axis=0)
        scene[reach <= np.cos(np.pi / sides)] = self.material(rng)


@dataclass
class Disks(_Scattered):
    """Disks. With chance `rings` one is hollow; with chance `cores` it holds another, smaller."""

    radius: Sequence[float] = (0.05, 0.25)
    rings: float = 0
    cores: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("rings", self.rings, 0, 1)
        checks.number("cores", self.cores, 0, 1)

    def paint(self, scene: NDArray, z: NDArray, rng: Generator) -> None:
        hole = rng.uniform(0.3, 0.8) if rng.random() < self.rings else 0
        scene[(hole <= abs(z)) & (abs(z) <= 1)] = self.material(rng)
        if rng.random() < self.cores:
            core = rng.uniform(0.2, 0.6)
            scene[abs(z - rng.uniform(0, 1 - core)) <= core] = self.material(rng)


@dataclass
class Blobs(_Scattered):
    """Stretched shapes with smooth random outlines, and a permittivity that varies inside."""

    radius: Sequence[float] = (0.1, 0.4)

    def paint(self, scene: NDArray, z: NDArray, rng: Generator) -> None:
        z = z.real + 1j * z.imag * rng.uniform(1, 3)
        orders = np.arange(2, 5)[:, None, None]
        depths, phases = rng.uniform(0, 0.2, (3, 1, 1)), rng.uniform(0, 2 * np.pi, (3, 1, 1))
        outline = 1 - (depths * (1 + np.cos(orders * np.angle(z) + phases))).sum(0) / 1.5
        blend = rng.random() * (1 + np.cos(rng.uniform(0, 4) * z.real + rng.uniform(0, 7))) / 2
        inside = abs(z) <= outline
        scene[inside] = (self.material(rng) * (1 - blend) + self.material(rng) * blend)[inside]


@dataclass
class Strokes(_Scattered):
    """Lines of one width through two to six random points, with round corners and ends."""

    parts: Sequence[int] = (1, 2)
    radius: Sequence[float] = (0.15, 0.48)

    def paint(self, scene: NDArray, z: NDArray, rng: Generator) -> None:
        width, count = rng.uniform(0.06, 0.22), rng.integers(2, 7)
        points = (1 - width) * rng.random(count) ** 0.3 * np.exp(2j * np.pi * rng.random(count))
        starts, lines = points[:-1, None, None], np.diff(points)[:, None, None]
        along = ((z - starts) / lines).real.clip(0, 1)
        scene[abs(z - starts - along * lines).min(axis=0) <= width] = self.material(rng)


@dataclass
class Boxes(_Scattered):
    """Unions of one to four rectangles of one material, parallel or at random angles."""

    radius: Sequence[float] = (0.12, 0.42)

    def paint(self, scene: NDArray, z: NDArray, rng: Generator) -> None:
        material, parallel = self.material(rng), rng.random() < 0.6
        for _ in range(rng.integers(1, 5)):
            turned = z * np.exp(0.5j * np.pi * (rng.integers(2) if parallel else 2 * rng.random()))
            half = np.array([rng.uniform(0.25, 0.7), rng.uniform(0.06, 0.35)])
            x, y = rng.uniform(half - 0.7, 0.7 - half)
            scene[(abs(turned.real - x) <= half[0]) & (abs(turned.imag - y) <= half[1])] = material


@dataclass
class Patches(_Scattered):
    """Where a smooth random field, which fades outwards, is highest."""

    parts: Sequence[int] = (1, 1)
    radius: Sequence[float] = (0.25, 0.5)

    def paint(self, scene: NDArray, z: NDArray, rng: Generator) -> None:
        noise = gaussian_filter(rng.standard_normal(z.shape), len(z) * rng.uniform(0.03, 0.08))
        field = np.where(abs(z) <= 1, noise / noise.std() - 2 * abs(z) ** 4, -np.inf)
        filled = rng.uniform(0.12, 0.45) * np.mean(abs(z) <= 1)
        scene[field > np.quantile(field, 1 - filled, method="lower")] = self.material(rng)


@dataclass
class Letters(_Scattered):
    """Block capitals at any angle. No shipped recipe trains on them: they test generalisation."""

    parts: Sequence[int] = (1, 2)
    radius: Sequence[float] = (0.15, 0.35)

    # Each is three rows of a 3 x 5 dot matrix, for the letter on its side.
    GLYPHS = (
        "11111 10101 10101",  # E
        "11111 10100 10100",  # F
        "11111 00100 11111",  # H
        "11111 00001 00001",  # L
        "10000 11111 10000",  # T
        "11111 00001 11111",  # U
    )

    def paint(self, scene: NDArray, z: NDArray, rng: Generator) -> None:
        rows = self.GLYPHS[rng.integers(len(self.GLYPHS))].split()
        dots = np.pad([[dot == "1" for dot in row] for row in rows], 1)
        z = z * np.hypot(2.5, 1.5) + (3.5 + 2.5j)
        inside = dots[z.imag.clip(0, 4).astype(int), z.real.clip(0, 6).astype(int)]
        scene[inside] = self.material(rng)


@dataclass
class Austria:
    """Two disks above an annulus, each with its own permittivity.

    Args:
        vary: in place of one scene, the paper's 15 variations: `VALUES` for (a) all parts,
            (b) the annulus and (c) the left disk, the other parts staying as given.
    """

    left: complex = 2
    right: complex = 2
    annulus: complex = 2
    vary: bool = False

    VALUES = (1.1, 1.2, 2.0, 3.0, 5.0)
    VARIED = (("left", "right", "annulus"), ("annulus",), ("left",))

    def count(self, split: str) -> int:
        return 0 if split != "test" else len(self.VALUES) * len(self.VARIED) if self.vary else 1

    @staticmethod
    def masks(geometry: Geometry) -> dict[str, NDArray]:
        """The cells (N, N) of each part."""
        z = cell_centres(geometry) / WAVELENGTH
        return {
            "left": abs(z - (-0.7 + 1.4j)) <= 0.56,
            "right": abs(z - (0.7 + 1.4j)) <= 0.56,
            "annulus": (abs(z + 0.7j) >= 0.7) & (abs(z + 0.7j) <= 1.4),
        }

    def __call__(self, geometry: Geometry, split: str, index: int, rng: Generator) -> NDArray:
        scene = np.ones((geometry.pixels,) * 2, complex)
        variation, value = divmod(index, len(self.VALUES))
        for part, cells in self.masks(geometry).items():
            varied = self.vary and part in self.VARIED[variation]
            scene[cells] = self.VALUES[value] if varied else complex(getattr(self, part))
        return scene
