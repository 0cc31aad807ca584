"""The result of imaging a change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from isp.physics.arrays import Array, as_numpy
from isp.report import profile
from isp.result import Result
from isp.solvers import trust


class Difference(Result):
    """What `reconstruct` returns if it is given a `reference`.

    `chi` and `eps_r` are those after the change. `misfit`, `noise`, `std` and `profile` are
    the change's.

    Attributes:
        reference: the result of the earlier scan.
    """

    def __init__(self, reference: Result, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.reference = reference

    @property
    def change(self) -> Array:
        """The change of eps_r since the reference, (..., N, N)."""
        return self._shaped(self.geometry.eps_background * self._chi)

    _shown = change

    @property
    def peak(self) -> Array:
        """Where the change is strongest, (..., 2): x and y in metres, or NaN if there is none.

        It is the centroid of the strongest part, as a plateau's largest cell may lie anywhere.
        """
        centres = [profile.peak(size, self.geometry) for size in as_numpy(self._chi.abs())]
        return self._shaped(torch.tensor(np.array(centres)).to(self._chi.device))

    @property
    def _hopeless(self) -> list[bool]:
        return [not self.reference.trusted] * len(self._chi)

    def _doubts_of(self, indices: Sequence[int]) -> list[list[str]]:
        earlier = [f"in the reference, {doubt}" for doubt in self.reference.doubts[0]]
        scenes, misfits = self._scenes, self._misfits
        return [earlier + trust.doubts_of_change(scenes[n], misfits[n]) for n in indices]

    def _maps(self) -> dict[str, Any]:
        return super()._maps() | {"change": as_numpy(self.change)}
