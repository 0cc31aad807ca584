"""E_inc and the two Green's operators on the grid, at one frequency."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from functools import cached_property, wraps
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from isp import devices
from isp.physics.antennas import Antennas, line_fields, stand_in_waves, stand_ins, wave_fields
from isp.physics.arrays import complex_type
from isp.physics.geometry import Geometry
from isp.physics.te import TE
from isp.physics.tm import TM, quadrature

KEPT_BYTES = 400e6


class _Symmetric(torch.autograd.Function):
    """A complex symmetric map, whose adjoint is conj(A conj(.)): backward stores nothing."""

    @staticmethod
    def forward(ctx, values, operator):  # type: ignore[no-untyped-def]
        ctx.operator = operator
        return operator(values)

    @staticmethod
    def backward(ctx, gradient):  # type: ignore[no-untyped-def]
        return _Symmetric.apply(gradient.conj(), ctx.operator).conj_physical(), None


class Operators:
    """E_inc, G_DOI and G_mea of a single-frequency geometry. Get one from `operators`.

    A field in the domain has C `components`, and K such fields have the shape (C K, N, N). So
    J = chi E_tot, and any sum over the sources, read alike in both polarisations.

    Attributes:
        sources, receivers: the fields of `e_inc` and `receiver_rows`, as mixtures of fewer.
    """

    def __init__(self, geometry: Geometry, dtype: torch.dtype, device: torch.device) -> None:
        sources, receivers = geometry.data_shape
        kind = {"TM": TM, "TE": TE}[geometry.polarisation]
        self.components = kind.components
        eps = torch.finfo(dtype).eps
        listeners, hearing = stand_ins(geometry, geometry.receivers, eps)
        if geometry.sources is None:
            emitters, emitting = stand_in_waves(geometry, eps)
        else:
            emitters, emitting = stand_ins(geometry, geometry.sources, eps)
        images = kind.components * (8 * len(emitters) + len(listeners))
        devices.fits(
            f"a grid of {geometry.pixels} x {geometry.pixels} cells with {sources} sources "
            f"and {receivers} receivers",
            images * geometry.pixels**2 * dtype.itemsize,
            device,
        )
        self.geometry, self.dtype, self.device = geometry, dtype, device
        self.tables: dict[Hashable, Any] = {}  # see `derived`
        self.mask = torch.tensor(geometry.mask, device=device)
        self.region = None
        if geometry.region is not None:
            self.region = torch.tensor(geometry.region, device=device)
        self.polarisation = kind(geometry, self._tensor)
        self._convolution = self.polarisation.g_doi(geometry.pixels, geometry.pixels)
        c, heard = quadrature(geometry)[0], self._images(line_fields, listeners)
        self.receivers = self._antennas(self.confined(heard * c), hearing)
        if geometry.sources is None:
            emitted = self._images(wave_fields, emitters)
        else:
            same = np.array_equal(emitters, listeners)
            emitted = (heard if same else self._images(line_fields, emitters)).mul_(0.25j)
        self.sources = self._antennas(emitted.mul_(geometry.amplitude), emitting)
        # G_mea / E_inc, if the receivers are the sources in the same order.
        in_order = sources == receivers and all(
            np.array_equal(indices, range(sources)) for indices in geometry.transceivers
        )
        self.reciprocal_factor = complex(c / (0.25j * geometry.amplitude)) if in_order else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "tables": {}}  # their keys are functions, which may not pickle

    def masked(self, geometry: Geometry) -> Operators:
        """These operators, shared, for a geometry that differs only in its mask."""
        other = copy(self)  # without `tables`, by `__getstate__`
        other.geometry, other.mask = geometry, torch.tensor(geometry.mask, device=self.device)
        return other

    def suits(self, like: Tensor) -> bool:
        return (self.dtype, self.sources.basis.device) == (complex_type(like), like.device)

    @property
    def e_inc(self) -> Tensor:
        """(C S, N, N)."""
        return self.sources.fields

    @property
    def receiver_rows(self) -> Tensor:
        """G_mea, (C R, N, N): a receiver's rows give its field from the currents."""
        return self.receivers.fields

    @property
    def nbytes(self) -> int:
        return self.sources.nbytes + self.receivers.nbytes

    @property
    def kernel(self) -> Tensor:
        return self.polarisation.kernel

    def flat(self, fields: Tensor) -> Tensor:
        """(..., C K, N, N) to one vector a field, (..., K, C N N)."""
        return fields.reshape(*fields.shape[:-3], -1, self.components * fields.shape[-1] ** 2)

    def unflat(self, vectors: Tensor) -> Tensor:
        return vectors.reshape(*vectors.shape[:-2], -1, *self.sources.basis.shape[1:])

    def confined(self, images: Tensor) -> Tensor:
        """Images (..., N, N), with zeros outside the region."""
        return images if self.region is None else images * self.region

    def g_doi(self, j: Tensor) -> Tensor:
        """G_DOI J: (..., C K, N, N) to that shape."""
        return _Symmetric.apply(j, self._convolution)

    def g_doi_adjoint(self, field: Tensor) -> Tensor:
        return self.g_doi(field.conj()).conj_physical()

    def g_mea(self, j: Tensor) -> Tensor:
        """G_mea J: (..., C S, N, N) to (..., S, R), zero at the pairs that are not measured."""
        return self.received(j) * self.mask

    def received(self, j: Tensor) -> Tensor:
        """G_mea J at every receiver, for any currents: (..., C K, N, N) to (..., K, R)."""
        fields, weights = self.flat(j) @ self.flat(self.receivers.basis).T, self.receivers.weights
        return fields if weights is None else fields @ weights.T

    def g_mea_adjoint(self, e_sca_mea: Tensor) -> Tensor:
        return self.unflat(self.gathered(e_sca_mea * self.mask) @ self.adjoint_basis)

    def gathered(self, data: Tensor) -> Tensor:
        """From data (..., R) to the weights (..., Q) of `adjoint_basis` in G_mea^H data."""
        weights = self.receivers.weights
        return data if weights is None else data @ weights.conj()

    @cached_property
    @torch.inference_mode(False)
    def adjoint_basis(self) -> Tensor:
        """The conjugate of the receivers' basis, (Q, C N N)."""
        return self.flat(self.receivers.basis).conj_physical()

    @cached_property
    @torch.inference_mode(False)
    def adjoint_rows(self) -> Tensor:
        """conj(G_mea), (R, C N N)."""
        if self.receivers.weights is None:
            return self.adjoint_basis
        return self.receivers.weights.conj() @ self.adjoint_basis

    @cached_property
    @torch.inference_mode(False)
    def receiver_modes(self) -> tuple[Tensor, Tensor]:
        """G_mea = P Q to single precision: P (R, K) has orthonormal columns, Q is (K, C N N).

        A field from the domain has about K = 2 k a degrees of freedom, however many receivers
        sample it. Q's rows are orthogonal, by falling norm.
        """
        rows, frame = self.flat(self.receivers.basis).to(torch.complex128), None
        if self.receivers.weights is not None:
            frame, triangle = torch.linalg.qr(self.receivers.weights.to(rows.dtype))
            rows = triangle @ rows
        power, basis = torch.linalg.eigh(rows @ rows.mH)
        basis = basis[:, power > 1e-8 * power[-1]].flip(1)
        left = basis if frame is None else frame @ basis
        return left.to(self.dtype), (basis.mH @ rows).to(self.dtype)

    def _antennas(self, basis: Tensor, weights: NDArray | None) -> Antennas:
        return Antennas(basis, None if weights is None else self._tensor(weights))

    def _images(
        self, fields: Callable[..., Iterable[tuple[int, NDArray]]], antennas: NDArray
    ) -> Tensor:
        shape = (len(antennas), self.components, self.geometry.pixels, self.geometry.pixels)
        images = np.empty(shape, f"complex{8 * self.dtype.itemsize}")
        for index, image in fields(self.geometry, self.polarisation, antennas):
            images[index] = image
        return self._tensor(images).flatten(0, 1)

    def _tensor(self, values: NDArray) -> Tensor:
        return torch.from_numpy(values).to(self.device, self.dtype)


_recent: dict[tuple[Geometry, torch.dtype, torch.device], Operators] = {}


def operators(geometry: Geometry, like: Tensor | None = None) -> Operators:
    """The geometry's operators in the precision and on the device of the tensor `like`.

    The latest are kept, up to `KEPT_BYTES`. Default: complex64 on the CPU.
    """
    like = torch.empty(0, dtype=torch.complex64, device="cpu") if like is None else like
    key = (geometry, complex_type(like), like.device)
    if (ops := _recent.pop(key, None)) is None:
        with torch.inference_mode(False):  # kept tensors must stay usable under autograd
            ops = Operators(*key)
        while sum(o.nbytes for o in _recent.values()) > KEPT_BYTES:
            del _recent[next(iter(_recent))]
    _recent[key] = ops
    return ops


def derived[T](function: Callable[..., T]) -> Callable[..., T]:
    """Keep `function(ops, *arguments)` for as long as `ops` itself."""

    @wraps(function, updated=())
    def kept(ops: Operators, *arguments: Hashable) -> T:
        if (function, arguments) not in ops.tables:
            with torch.inference_mode(False):
                ops.tables[function, arguments] = function(ops, *arguments)
        return ops.tables[function, arguments]

    return kept
