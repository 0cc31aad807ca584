"""E_inc and the two Green's operators on the grid, at one frequency."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from isp import devices
from isp.physics.arrays import complex_type
from isp.physics.geometry import Geometry
from isp.physics.incident import incident_field
from isp.physics.te import TE
from isp.physics.tm import TM, TRAPEZOID_CORRECTION, quadrature

KEPT_BYTES = 400e6
T = TypeVar("T")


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
    """

    def __init__(self, geometry: Geometry, dtype: torch.dtype, device: torch.device) -> None:
        sources, receivers = geometry.data_shape
        kind = {"TM": TM, "TE": TE}[geometry.polarisation]
        self.components = kind.components
        devices.fits(
            f"a grid of {geometry.pixels} x {geometry.pixels} cells with {sources} sources "
            f"and {receivers} receivers",
            (8 * sources + receivers) * kind.components * geometry.pixels**2 * dtype.itemsize,
            device,
        )
        self.geometry, self.dtype, self.device = geometry, dtype, device
        self.tables: dict[Hashable, Any] = {}  # see `derived`
        self.mask = torch.tensor(geometry.mask, device=device)
        self.polarisation = kind(geometry, self._tensor)
        self._convolution = self.polarisation.g_doi(geometry.pixels, geometry.pixels)
        self.e_inc = self._images(self._incident(n) for n in range(sources))
        # G_mea: a receiver's rows give its field from the currents.
        c = quadrature(geometry)[0]
        self.receiver_rows = self._images(c * self._line(at) for at in geometry.receivers)
        self.region = None
        if geometry.region is not None:
            self.region = torch.tensor(geometry.region, device=device)
            self.receiver_rows *= self.region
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
        return (self.dtype, self.e_inc.device) == (complex_type(like), like.device)

    @property
    def kernel(self) -> Tensor:
        return self.polarisation.kernel

    def flat(self, fields: Tensor) -> Tensor:
        """(..., C K, N, N) to one vector a field, (..., K, C N N)."""
        return fields.reshape(*fields.shape[:-3], -1, self.components * fields.shape[-1] ** 2)

    def unflat(self, vectors: Tensor) -> Tensor:
        return vectors.reshape(*vectors.shape[:-2], -1, *self.e_inc.shape[1:])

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
        return self.flat(j) @ self.flat(self.receiver_rows).T * self.mask

    def g_mea_adjoint(self, e_sca_mea: Tensor) -> Tensor:
        return self.unflat((e_sca_mea * self.mask) @ self.adjoint_rows)

    @cached_property
    @torch.inference_mode(False)
    def adjoint_rows(self) -> Tensor:
        """conj(G_mea), (R, C N N)."""
        return self.flat(self.receiver_rows).conj_physical()

    @cached_property
    @torch.inference_mode(False)
    def receiver_modes(self) -> tuple[Tensor, Tensor]:
        """G_mea = P Q to single precision: P (R, K) has orthonormal columns, Q is (K, C N N).

        A field from the domain has about K = 2 k a degrees of freedom, however many receivers
        sample it. Q's rows are orthogonal, by falling norm.
        """
        rows = self.flat(self.receiver_rows).to(torch.complex128)
        power, basis = torch.linalg.eigh(rows @ rows.mH)
        basis = basis[:, power > 1e-8 * power[-1]].flip(1)
        return basis.to(self.dtype), (basis.mH @ rows).to(self.dtype)

    def _incident(self, source: int) -> NDArray:
        geometry = self.geometry
        if geometry.sources is not None:
            return 0.25j * geometry.amplitude * self._line(geometry.sources[source])
        wave = incident_field(geometry, source, geometry.axis, geometry.axis[:, None])
        return self.polarisation.plane(geometry.directions[source])[:, None, None] * wave

    def _line(self, antenna: NDArray) -> NDArray:
        # It may stand in a cell outside the region, which then has about its mean field.
        nearest = self.geometry.cell_size * np.exp(-TRAPEZOID_CORRECTION)
        x, y = self.geometry.axis - antenna[0], self.geometry.axis[:, None] - antenna[1]
        return self.polarisation.line(x, y, np.hypot(x, y).clip(nearest))

    def _images(self, images: Iterable[NDArray]) -> Tensor:
        return torch.cat([self._tensor(image) for image in images])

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
        while sum(o.e_inc.nbytes + o.receiver_rows.nbytes for o in _recent.values()) > KEPT_BYTES:
            del _recent[next(iter(_recent))]
    _recent[key] = ops
    return ops


def derived(function: Callable[..., T]) -> Callable[..., T]:
    """Keep `function(ops, *arguments)` for as long as `ops` itself."""

    @wraps(function, updated=())
    def kept(ops: Operators, *arguments: Hashable) -> T:
        if (function, arguments) not in ops.tables:
            with torch.inference_mode(False):
                ops.tables[function, arguments] = function(ops, *arguments)
        return ops.tables[function, arguments]

    return kept
