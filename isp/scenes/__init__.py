"""Scene families.

A family is a callable `(geometry, split, index, rng) -> eps_r / eps_background`, an (N, N) array
in [y, x] order. `split` is "train", "val" or "test", and `rng` is seeded by split and index.
A family with a fixed number of scenes also has `count(split)`.
"""

from isp.scenes.digits import Digits
from isp.scenes.family import SPLITS, Family, Mixture, draw
from isp.scenes.shapes import Austria, Blobs, Disks, Letters, Polygons, disk_coverage

__all__ = [
    "SPLITS",
    "Austria",
    "Blobs",
    "Digits",
    "Disks",
    "Family",
    "Letters",
    "Mixture",
    "Polygons",
    "disk_coverage",
    "draw",
]
