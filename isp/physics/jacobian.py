"""The derivative of the data, and its adjoint."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from isp.physics.arrays import abs2, divide
from isp.physics.detector import Detector
from isp.physics.green import Green

STEP = 1e-5  # of central differences, in double precision


class Slopes(NamedTuple):
    """Wirtinger's derivatives of a map of each cell: dchi = plain dx + conjugate conj(dx)."""

    plain: Tensor
    conjugate: Tensor

    @classmethod
    def of(cls, function: Callable[[Tensor], Tensor], x: Tensor) -> Self:
        at = x.to(torch.complex128)
        real, imag = ((function(at + h) - function(at - h)) / (4 * h) for h in (STEP, 1j * STEP))
        return cls((real + imag).to(x.dtype), (real - imag).to(x.dtype))

    def __call__(self, change: Tensor) -> Tensor:
        return torch.addcmul(self.plain * change, self.conjugate, change.conj())

    @property
    def gain(self) -> Tensor:
        """The most that |dchi / dx|^2 can be."""
        return (self.plain.abs() + self.conjugate.abs()) ** 2

    def adjoint(self, change: Tensor) -> Tensor:
        return torch.addcmul(self.plain.conj() * change, self.conjugate, change.conj())


@dataclass(frozen=True)
class Block:
    """One frequency's A[s, r; x] = w[s, r] U_s(x) V_r(x) at n points, with V = basis @ modes.

    A point is one component of the field in one cell.

    With V = G_mea this is the data equation of the Born methods. With V the total fields of
    G_mea's rows it is, by reciprocity, the exact derivative: the distorted Born approximation.
    """

    u: Tensor  # (..., S, n)
    modes: Tensor  # (..., K, n)
    basis: Tensor | None  # (R, K), or None for the identity
    weights: Tensor  # (..., S, R), real; zero where nothing is measured
    field: Tensor  # (..., S, R), the scattered field about which the detector is linearised

    @classmethod
    def stack(cls, blocks: Sequence[Self]) -> Self:
        """Along a new first axis. Those with fewer modes get empty ones. One block stays alone."""
        if len(blocks) == 1:
            return replace(blocks[0], weights=blocks[0].weights.to(blocks[0].u.dtype))
        u, weights, field = map(
            torch.stack, zip(*((b.u, b.weights, b.field) for b in blocks), strict=True)
        )
        modes = pad_sequence([block.modes for block in blocks], batch_first=True)
        bases = [block.basis.mT for block in blocks if block.basis is not None]
        basis = pad_sequence(bases, batch_first=True).mT if bases else None
        return cls(u, modes, basis, weights.to(u.dtype), field)

    def __call__(self, change: Tensor) -> Tensor:
        """(..., n) to (..., S, R)."""
        data = (self.u * change[..., None, :]) @ self.modes.mT
        return (data if self.basis is None else data @ self.basis.mT) * self.weights

    def adjoint(self, data: Tensor) -> Tensor:
        return self.by_source(data).sum(-2).conj_physical()

    def by_source(self, data: Tensor) -> Tensor:
        """Each source's term of conj(A^H data), (..., S, n)."""
        data = data.conj() * self.weights
        fields = (data if self.basis is None else data @ self.basis) @ self.modes
        # In place where shapes allow: a new array of this size costs as much as the product.
        return fields.mul_(self.u) if fields.ndim >= self.u.ndim else fields * self.u

    def sensitivity(self) -> Tensor:
        """The diagonal of A^H A, (..., n), as if each source had every receiver in part."""
        mean_weight = self.weights.square().mean(-1)[..., None]
        return (abs2(self.u) * mean_weight).sum(-2) * abs2(self.modes).sum(-2)

    def truncated(self, share: float) -> Self:
        """Without the last modes, which together give that share of a point's sensitivity."""
        if self.basis is None:
            return self
        power = abs2(self.modes)
        count = 1 + int((divide(power, power.sum(0)).mean(1).cumsum(0) < 1 - share).sum())
        return replace(self, modes=self.modes[:count], basis=self.basis[:, :count])


@dataclass(frozen=True)
class Jacobian:
    """The linear map from a change of the unknowns to the change of the data.

    A = detector' x scattering' x material', from (..., N, N) to (..., [F,] S, R).

    It is differentiable in its argument, and in the unknowns at which it was taken.
    """

    slopes: Sequence[Slopes | None]  # of the material at each frequency; None if chi is x
    ops: Green
    detector: Detector
    blocks: Sequence[Block]
    cells: Tensor | None = None  # flat indices of the only cells that it sees
    diagonal: Tensor | None = None  # `sensitivity`, if the detector changes that much

    def __call__(self, change: Tensor) -> Tensor:
        return self.ops.join(list(self._forward(change)))

    def of_contrast(self, changes: Iterable[Tensor]) -> Tensor:
        """The change of the data for a change of chi itself, one for each frequency."""
        return self.ops.join(list(self._scattered(changes)))

    def adjoint(self, data: Tensor) -> Tensor:
        """A^H data, (..., N, N)."""
        return self._backward(iter(self.ops.split(data)))

    def normal(self, change: Tensor) -> Tensor:
        """A^H A change."""
        if change.ndim > 2 or (block := self._stacked) is None:
            return self._backward(self._forward(change))
        terms = block.by_source(block(self._points(change)))
        return self.image(terms.flatten(0, -2).sum(0).conj_physical_())

    @cached_property
    def _stacked(self) -> Block | None:
        """One block for all frequencies, which takes far fewer operations, where it serves."""
        plain = type(self.detector) is Detector and not any(self.slopes)
        return Block.stack(self.blocks) if plain and self.blocks[0].u.ndim == 2 else None

    def sensitivity(self) -> Tensor:
        """About the diagonal of A^H A, (..., N, N): how strongly the fields sense each cell."""
        if self.diagonal is not None:
            return self.diagonal
        return self.image(torch.stack([block.sensitivity() for block in self.blocks]).sum(0))

    def curvature(self) -> Tensor:
        """`sensitivity`, to each cell's unknown rather than to its contrast."""
        if self.diagonal is not None or not any(self.slopes):
            return self.sensitivity()
        pairs = zip(self.blocks, self.slopes, strict=True)
        each = [self.image(b.sensitivity()) * (s.gain if s else 1) for b, s in pairs]
        return torch.stack(each).sum(0)

    def weighted(self, weights: Tensor) -> Self:
        """W A, for a real weight (..., F) on each frequency."""
        pairs = zip(self.blocks, weights[..., None, None].unbind(-3), strict=True)
        return replace(self, blocks=[replace(b, weights=b.weights * w) for b, w in pairs])

    def sampled(self, frequencies: Sequence[int]) -> Self:
        """A at some of its frequencies, scaled so that A^H A stays about the same."""
        if len(frequencies) == len(self.blocks):
            return self
        scale = (len(self.blocks) / len(frequencies)) ** 0.5
        blocks = [self.blocks[n] for n in frequencies]
        return replace(
            self,
            slopes=[self.slopes[n] for n in frequencies],
            ops=Green(tuple(self.ops.each[n] for n in frequencies), multifrequency=True),
            blocks=[replace(block, weights=scale * block.weights) for block in blocks],
        )

    def truncated(self, share: float) -> Self:
        """A without the receivers' weakest modes, which hold that share of A^H A's diagonal."""
        if self.diagonal is not None:  # then the detector may have made any mode strong
            return self
        return replace(self, blocks=[block.truncated(share) for block in self.blocks])

    def within(self, region: Tensor) -> Self:
        """A with zero columns outside a region (N, N), at a cost in proportion to its cells."""
        inside = region.flatten() if self.cells is None else region.flatten()[self.cells]
        kept = inside.nonzero()[:, 0]
        points = self._tiled(inside).nonzero()[:, 0]
        blocks = [replace(b, u=b.u[..., points], modes=b.modes[..., points]) for b in self.blocks]
        return replace(self, blocks=blocks, cells=kept if self.cells is None else self.cells[kept])

    def _tiled(self, values: Tensor) -> Tensor:
        """From cells to points."""
        components = self.ops.each[0].components
        return values if components == 1 else values.tile(components)

    def _forward(self, change: Tensor) -> Iterator[Tensor]:
        return self._scattered(slopes(change) if slopes else change for slopes in self.slopes)

    def _scattered(self, changes: Iterable[Tensor]) -> Iterator[Tensor]:
        for ops, block, change in zip(self.ops, self.blocks, changes, strict=True):
            yield self.detector.derivative(block(self._points(change)), block.field, ops)

    def _points(self, image: Tensor) -> Tensor:
        """From (..., N, N) to its values (..., n) at the points that it sees."""
        values = image.flatten(-2)
        return self._tiled(values if self.cells is None else values.index_select(-1, self.cells))

    def _backward(self, parts: Iterator[Tensor]) -> Tensor:
        images = []
        for ops, block, slopes, data in zip(self.ops, self.blocks, self.slopes, parts, strict=True):
            image = self.image(block.adjoint(self.detector.adjoint(data, block.field, ops)))
            images.append(slopes.adjoint(image) if slopes else image)
        return sum(images[1:], images[0])

    def image(self, values: Tensor) -> Tensor:
        """From values (..., n) at the points that it sees to their sums by cell, (..., N, N)."""
        if (components := self.ops.each[0].components) > 1:
            values = values.unflatten(-1, (components, -1)).sum(-2)
        pixels = self.ops.each[0].geometry.pixels
        if self.cells is not None:
            image = values.new_zeros(*values.shape[:-1], pixels**2)
            values = image.index_copy_(-1, self.cells, values)
        return values.view(*values.shape[:-1], pixels, pixels)
