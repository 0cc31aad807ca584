"""The linear map from a change of the unknowns to the change of the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from isp.physics.arrays import abs2
from isp.physics.detector import Detector
from isp.physics.green import Green
from isp.physics.material import Material


@dataclass(frozen=True)
class Block:
    """One frequency's A[s, r; x] = w[s, r] U_s(x) V_r(x) on n cells, with V = basis @ modes.

    With V = G_mea this is the data equation of the Born methods. With V the total fields of
    G_mea's rows it is, by reciprocity, the exact derivative: the distorted Born approximation.
    """

    u: Tensor  # (..., S, n)
    modes: Tensor  # (..., K, n)
    basis: Tensor | None  # (R, K), or None for the identity
    weights: Tensor  # (..., S, R), real; zero where nothing is measured
    field: Tensor  # (..., S, R), the scattered field about which the detector is linearised

    def __call__(self, change: Tensor) -> Tensor:
        """(..., n) to (..., S, R)."""
        data = (self.u * change[..., None, :]) @ self.modes.mT
        return (data if self.basis is None else data @ self.basis.T) * self.weights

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


@dataclass(frozen=True)
class Jacobian:
    """A = detector' x scattering' x material', from (..., N, N) to (..., [F,] S, R).

    It is differentiable in its argument, and in the unknowns at which it was taken.
    """

    material: Material
    ops: Green
    detector: Detector
    blocks: Sequence[Block]
    cells: Tensor | None = None  # flat indices of the only cells that it sees

    def __call__(self, change: Tensor) -> Tensor:
        return self.ops.join(list(self._forward(change)))

    def adjoint(self, data: Tensor) -> Tensor:
        """A^H data, (..., N, N)."""
        return self._backward(iter(self.ops.split(data)))

    def normal(self, change: Tensor) -> Tensor:
        """A^H A change."""
        return self._backward(self._forward(change))

    def sensitivity(self) -> Tensor:
        """About the diagonal of A^H A, (..., N, N): how strongly the fields sense each cell."""
        return self._image(torch.stack([block.sensitivity() for block in self.blocks]).sum(0))

    def weighted(self, weights: Tensor) -> Self:
        """W A, for a real weight (..., F) on each frequency."""
        pairs = zip(self.blocks, weights[..., None, None].unbind(-3), strict=True)
        return replace(self, blocks=[replace(b, weights=b.weights * w) for b, w in pairs])

    def within(self, region: Tensor) -> Self:
        """A with zero columns outside a region (N, N), at a cost in proportion to its cells."""
        cells = region.flatten().nonzero()[:, 0]
        blocks = [replace(b, u=b.u[..., cells], modes=b.modes[..., cells]) for b in self.blocks]
        return replace(self, blocks=blocks, cells=cells)

    def _forward(self, change: Tensor) -> Iterator[Tensor]:
        for ops, block in zip(self.ops, self.blocks, strict=True):
            chi = self.material.derivative(change, ops.geometry).flatten(-2)
            field = block(chi if self.cells is None else chi.index_select(-1, self.cells))
            yield self.detector.derivative(field, block.field, ops.geometry)

    def _backward(self, parts: Iterator[Tensor]) -> Tensor:
        images = []
        for ops, block, data in zip(self.ops, self.blocks, parts, strict=True):
            chi = block.adjoint(self.detector.adjoint(data, block.field, ops.geometry))
            images.append(self.material.adjoint(self._image(chi), ops.geometry))
        return sum(images[1:], images[0])

    def _image(self, values: Tensor) -> Tensor:
        pixels = self.ops.each[0].geometry.pixels
        if self.cells is not None:
            image = values.new_zeros(*values.shape[:-1], pixels**2)
            values = image.index_copy_(-1, self.cells, values)
        return values.view(*values.shape[:-1], pixels, pixels)
