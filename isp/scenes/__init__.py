"""Scene families.

A family is a callable `(geometry, split, index, rng) -> eps_r / eps_background`, an (N, N) array
in [y, x] order. `split` is "train", "val" or "test", and `rng` is seeded by split and index.
A family with a fixed number of scenes also has `count(split)`.
"""

from isp.scenes.digits import Digits
from isp.scenes.family import SPLITS, Family, Mixture, Shrunk, draw
from isp.scenes.shapes import (
    Austria,
    Blobs,
    Boxes,
    Disks,
    Letters,
    Patches,
    Polygons,
    Strokes,
    disk_coverage,
)

__all__ = [
    "SPLITS",
    "Austria",
    "Blobs",
    "Boxes",
    "Digits",
    "Disks",
    "Family",
    "Letters",
    "Mixture",
    "Patches",
    "Polygons",
    "Shrunk",
    "Strokes",
    "disk_coverage",
    "draw",
]
