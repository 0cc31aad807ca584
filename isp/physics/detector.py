"""The detector: from the scattered field at the receivers to the data."""

from dataclasses import dataclass

from torch import Tensor

from isp.physics.operators import Operators


@dataclass(frozen=True)
class Detector:
    """The data (..., S, R) are the complex scattered field itself.

    Another detector overrides these methods, pair by pair. `ops` are the operators of the
    frequency in question, with its `geometry` and `mask`.
    """

    def data(self, field: Tensor, ops: Operators) -> Tensor:
        return field

    def derivative(self, change: Tensor, field: Tensor, ops: Operators) -> Tensor:
        """The change of the data for a change of the field, about `field`."""
        return change

    def adjoint(self, change: Tensor, field: Tensor, ops: Operators) -> Tensor:
        """Of `derivative`, under the inner product Re <a, b>."""
        return change


@dataclass(frozen=True, eq=False)
class Less(Detector):
    """Another detector's data, less those of a reference, which it holds by wavelength."""

    reference: dict[object, Tensor]
    detector: Detector

    def data(self, field: Tensor, ops: Operators) -> Tensor:
        return self.detector.data(field, ops) - self.reference[ops.geometry.wavelength] * ops.mask

    def derivative(self, change: Tensor, field: Tensor, ops: Operators) -> Tensor:
        return self.detector.derivative(change, field, ops)

    def adjoint(self, change: Tensor, field: Tensor, ops: Operators) -> Tensor:
        return self.detector.adjoint(change, field, ops)
