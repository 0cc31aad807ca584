"""The detector: from the scattered field at the receivers to the data."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from isp.physics.incident import direct_field
from isp.physics.operators import Operators, derived


@dataclass(frozen=True, eq=False)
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

    def field(self, data: Tensor, guess: Tensor, ops: Operators) -> Tensor:
        """The scattered field that gives these data, and is nearest to a guess of it."""
        return data


@dataclass(frozen=True)
class Magnitude(Detector):
    """The data are |E_inc + E_sca| - |E_inc|, which no object makes zero; real, in complex form."""

    def data(self, field: Tensor, ops: Operators) -> Tensor:
        direct = _direct(ops)
        # As (|a|^2 - |b|^2) / (|a| + |b|), which keeps the digits of a weak field.
        gain = ((2 * direct + field) * field.conj()).real / ((direct + field).abs() + direct.abs())
        return gain.to(field.dtype)

    def derivative(self, change: Tensor, field: Tensor, ops: Operators) -> Tensor:
        return ((_direct(ops) + field).sgn().conj() * change).real.to(change.dtype)

    def adjoint(self, change: Tensor, field: Tensor, ops: Operators) -> Tensor:
        return (_direct(ops) + field).sgn() * change.real

    def field(self, data: Tensor, guess: Tensor, ops: Operators) -> Tensor:
        direct = _direct(ops)
        return ((data + direct.abs()) * (direct + guess).sgn() - direct) * ops.mask


@derived
def _direct(ops: Operators) -> Tensor:
    return torch.from_numpy(np.nan_to_num(direct_field(ops.geometry)[0], nan=1)).to(ops.e_inc)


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
