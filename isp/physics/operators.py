"""E_inc and the two Green's operators on the grid, at one frequency."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from scipy.fft import next_fast_len
from torch import Tensor

from isp import devices
from isp.physics.arrays import complex_type
from isp.physics.geometry import Geometry
from isp.physics.incident import hankel0, incident_field

TRAPEZOID_CORRECTION = 1.3105329259115095  # of the square lattice's logarithmic singularity
CACHE_POINTS = 2**17  # padded cells a thread in one FFT call on a CPU: 1 MB, to stay in its cache
KEPT_BYTES = 400e6
T = TypeVar("T")


def quadrature(geometry: Geometry) -> tuple[complex, complex]:
    """The weight c in G = c H0(k r), and the value of G for a cell on itself."""
    k, h = geometry.wavenumber, geometry.cell_size
    if geometry.kernel == "richmond":
        ka = k * h / np.sqrt(np.pi)
        scale = 0.5j * np.pi * ka
        return scale * special.jv(1, ka), scale * special.hankel1(1, ka) - 1
    c = 0.25j * (k * h) ** 2
    return c, c * (1 + 2j / np.pi * (np.log(k * h / 2) + np.euler_gamma - TRAPEZOID_CORRECTION))


def green_kernel(geometry: Geometry) -> NDArray:
    """G_DOI between two cells, by their offset: (2N - 1, 2N - 1), offset 0 at the centre."""
    c, own = quadrature(geometry)
    steps = np.arange(geometry.pixels) * geometry.cell_size
    distance = np.hypot(steps[:, None], steps)
    distance[0, 0] = geometry.cell_size
    quadrant = c * hankel0(geometry.wavenumber, distance)
    quadrant[0, 0] = own
    return np.pad(quadrant, (geometry.pixels - 1, 0), mode="reflect")


class Convolution:
    """G_DOI on a box of cells, applied by FFT on a zero-padded grid."""

    def __init__(self, kernel: Tensor, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.padded = (_fft_length(height), _fft_length(width))
        centre = len(kernel) // 2
        wrapped = kernel.new_zeros(self.padded)
        wrapped[: 2 * height - 1, : 2 * width - 1] = kernel[
            centre - height + 1 : centre + height, centre - width + 1 : centre + width
        ]
        self.spectrum = torch.fft.fft2(wrapped.roll((1 - height, 1 - width), (0, 1)))

    def __call__(self, j: Tensor) -> Tensor:
        """G_DOI J, for J of shape (..., height, width)."""
        images = j.reshape(-1, self.height, self.width)
        cached = torch.get_num_threads() * max(1, CACHE_POINTS // self.spectrum.numel())
        step = cached if j.is_cpu else len(images)
        fields = j.new_empty(j.shape)
        for start in range(0, len(images), step):
            spectrum = torch.fft.fft2(images[start : start + step], s=self.padded)
            field = torch.fft.ifft2(spectrum.mul_(self.spectrum))
            fields.view_as(images)[start : start + step] = field[:, : self.height, : self.width]
        return fields


class _Symmetric(torch.autograd.Function):
    """A complex symmetric map, whose adjoint is conj(A conj(.)): backward stores nothing."""

    @staticmethod
    def forward(ctx, values, operator):  # type: ignore[no-untyped-def]
        ctx.operator = operator
        return operator(values)

    @staticmethod
    def backward(ctx, gradient):  # type: ignore[no-untyped-def]
        return _Symmetric.apply(gradient.conj(), ctx.operator).conj_physical(), None


def _fft_length(cells: int) -> int:
    return 2 * next_fast_len(cells, real=True)


class Operators:
    """E_inc, G_DOI and G_mea of a single-frequency geometry. Get one from `operators`."""

    def __init__(self, geometry: Geometry, dtype: torch.dtype, device: torch.device) -> None:
        sources, receivers = geometry.data_shape
        devices.fits(
            f"a grid of {geometry.pixels} x {geometry.pixels} cells with {sources} sources "
            f"and {receivers} receivers",
            (8 * sources + receivers) * geometry.pixels**2 * dtype.itemsize,
            device,
        )
        self.geometry, self.dtype, self.device = geometry, dtype, device
        self.tables: dict[Hashable, Any] = {}  # see `derived`
        self.mask = torch.tensor(geometry.mask, device=device)
        self.kernel = self._tensor(green_kernel(geometry))
        self._convolution = Convolution(self.kernel, geometry.pixels, geometry.pixels)
        x, y, k = geometry.axis, geometry.axis[:, None], geometry.wavenumber
        self.e_inc = self._images(incident_field(geometry, n, x, y) for n in range(sources))
        # G_mea (R, N, N): row r gives receiver r's field from the currents.
        c = quadrature(geometry)[0]
        self.receiver_rows = self._images(
            c * hankel0(k, np.hypot(x - at_x, y - at_y)) for at_x, at_y in geometry.receivers
        )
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

    def g_doi(self, j: Tensor) -> Tensor:
        """G_DOI J: (..., N, N) to (..., N, N)."""
        return _Symmetric.apply(j, self._convolution)

    def g_doi_adjoint(self, field: Tensor) -> Tensor:
        return self.g_doi(field.conj()).conj_physical()

    def g_mea(self, j: Tensor) -> Tensor:
        """G_mea J: (..., S, N, N) to (..., S, R), zero at the pairs that are not measured."""
        return j.flatten(-2) @ self.receiver_rows.flatten(1).T * self.mask

    def g_mea_adjoint(self, e_sca_mea: Tensor) -> Tensor:
        return ((e_sca_mea * self.mask) @ self.adjoint_rows).unflatten(-1, self.e_inc.shape[1:])

    @cached_property
    @torch.inference_mode(False)
    def adjoint_rows(self) -> Tensor:
        """conj(G_mea), (R, N * N)."""
        return self.receiver_rows.flatten(1).conj_physical()

    @cached_property
    @torch.inference_mode(False)
    def receiver_modes(self) -> tuple[Tensor, Tensor]:
        """G_mea = P Q to single precision: P (R, K) has orthonormal columns, Q is (K, N, N).

        A field from the domain has about K = 2 k a degrees of freedom, however many receivers
        sample it. Q's rows are orthogonal, by falling norm.
        """
        rows = self.receiver_rows.flatten(1).to(torch.complex128)
        power, basis = torch.linalg.eigh(rows @ rows.mH)
        basis = basis[:, power > 1e-8 * power[-1]].flip(1)
        modes = (basis.mH @ rows).unflatten(1, self.e_inc.shape[1:])
        return basis.to(self.dtype), modes.to(self.dtype)

    def _images(self, images: Iterable[NDArray]) -> Tensor:
        return torch.stack([self._tensor(image) for image in images])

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
