"""The detector: from the scattered field at the receivers to the data."""

from dataclasses import dataclass

from torch import Tensor

from isp.physics.geometry import Geometry


@dataclass(frozen=True)
class Detector:
    """The data (..., S, R) are the complex scattered field itself.

    Another detector overrides these methods, pair by pair. `geometry` is the set-up at the
    frequency in question.
    """

    def data(self, field: Tensor, geometry: Geometry) -> Tensor:
        return field

    def derivative(self, change: Tensor, field: Tensor, geometry: Geometry) -> Tensor:
        """The change of the data for a change of the field, about `field`."""
        return change

    def adjoint(self, change: Tensor, field: Tensor, geometry: Geometry) -> Tensor:
        """Of `derivative`, under the inner product Re <a, b>."""
        return change
