"""What scene families share: seeding, materials and mixing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from isp import checks
from isp.physics.geometry import Geometry

SPLITS = ("train", "val", "test")


class Family(Protocol):
    """Gives one random scene: eps_r over the background's, as an (N, N) array."""

    def __call__(self, geometry: Geometry, split: str, index: int, rng: Generator) -> NDArray: ...


def draw(family: Family, geometry: Geometry, split: str, index: int, seed: int = 0) -> NDArray:
    """The contrast (N, N), complex64, of one scene. It depends on no other scene."""
    rng = np.random.default_rng([seed, SPLITS.index(checks.choice("split", split, SPLITS)), index])
    ratio = np.asarray(family(geometry, split, index, rng))
    if ratio.shape != (geometry.pixels,) * 2 or not np.isfinite(ratio).all():
        raise ValueError(
            f"{split} scene {index} must be a finite {geometry.pixels} x {geometry.pixels} map; "
            f"it has shape {ratio.shape} and {np.sum(~np.isfinite(ratio))} non-finite values"
        )
    if geometry.region is not None:
        ratio = np.where(geometry.region, ratio, 1)
    return (ratio - 1).astype(np.complex64)


def split_indices(total: int) -> dict[str, NDArray]:
    """A fixed shuffle of a user's `total` scenes, split 80/10/10."""
    order, held = np.random.default_rng(0).permutation(total), max(1, round(total / 10))
    test, val, train = np.split(order, [held, 2 * held] if total > 2 else [1, 1])
    return {"train": train, "val": val, "test": test}


@dataclass
class Materials:
    """A family whose parts each take a random permittivity, relative to the background's.

    Args:
        eps_r: range of the real part, drawn uniformly.
        loss: range of the imaginary part.
    """

    eps_r: Sequence[float] = (1, 5)
    loss: Sequence[float] | float = 0

    def __post_init__(self) -> None:
        self._real = checks.interval("eps_r", self.eps_r, 0)
        self._imaginary = checks.interval("loss", self.loss, 0)

    def material(self, rng: Generator) -> complex:
        return complex(rng.uniform(*self._real), rng.uniform(*self._imaginary))


@dataclass
class Shrunk:
    """Another family's scenes in a smaller square about the centre, with area-weighted edges.

    Args:
        share: range of that square's side, as a share of the domain's.
    """

    family: Family
    share: Sequence[float] = (0.22, 0.65)

    def __post_init__(self) -> None:
        self._share = checks.interval("share", self.share, 0.01, 1)

    def __call__(self, geometry: Geometry, split: str, index: int, rng: Generator) -> NDArray:
        chi, pixels = self.family(geometry, split, index, rng) - 1, geometry.pixels
        side = rng.uniform(*self._share)
        edges = (np.arange(pixels + 1) - pixels / 2) * side + pixels / 2
        overlap = np.diff((edges - np.arange(pixels)[:, None]).clip(0, 1))
        return 1 + overlap @ chi @ overlap.T


class Mixture:
    """Draws each scene from one of several families: {name: {"weight": w, "family": f}}."""

    def __init__(self, parts: Mapping[str, Mapping[str, Any]]) -> None:
        weights = [checks.number(f"{name}.weight", p["weight"], 0) for name, p in parts.items()]
        self.chances = np.array(weights) / checks.positive("the sum of weights", sum(weights))
        self.families: list[Family] = [part["family"] for part in parts.values()]

    def __call__(self, geometry: Geometry, split: str, index: int, rng: Generator) -> NDArray:
        family = self.families[rng.choice(len(self.families), p=self.chances)]
        return family(geometry, split, index, rng)
