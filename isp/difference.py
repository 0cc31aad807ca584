"""The result of imaging a change."""

from functools import cached_property
from typing import Any

from isp.physics.arrays import Array, as_numpy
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
        """Of eps_r, (..., N, N)."""
        return self._shaped(self.geometry.eps_background * self._chi)

    _shown = change

    @cached_property
    def doubts(self) -> list[list[str]]:
        earlier = [f"in the reference, {doubt}" for doubt in self.reference.doubts[0]]
        each = map(trust.doubts_of_change, self._scenes, self._misfits)
        return [earlier + reasons for reasons in each]

    def _maps(self) -> dict[str, Any]:
        return super()._maps() | {"change": as_numpy(self.change)}
