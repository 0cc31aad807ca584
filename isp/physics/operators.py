"""The incident field and the two Green's operators, at one frequency."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from scipy.fft import next_fast_len
from torch import Tensor

from isp import checks
from isp.physics.geometry import Geometry

TRAPEZOID_CORRECTION = 1.3105329259115095  # of the square lattice's logarithmic singularity
CACHE_POINTS = 2**20  # padded cells that one FFT call takes on a CPU
KEPT_BYTES = 400e6
T = TypeVar("T")


def hankel0(k: complex, distance: NDArray) -> NDArray:
    """H0(k r), of the first kind. For real k, J0 + i Y0 is ten times faster."""
    if k.imag == 0:
        return special.j0(k.real * distance) + 1j * special.y0(k.real * distance)
    return special.hankel1(0, k * distance)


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
        step = max(1, CACHE_POINTS // self.spectrum.numel()) if j.is_cpu else len(images)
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
        if geometry.multifrequency:
            raise ValueError(f"this needs a single frequency, got {len(geometry.wavelengths)}")
        sources, receivers = geometry.data_shape
        checks.fits_memory(
            f"a grid of {geometry.pixels} x {geometry.pixels} cells with {sources} sources "
            f"and {receivers} receivers",
            (8 * sources + receivers) * geometry.pixels**2 * dtype.itemsize,
        )
        self.geometry, self.dtype, self.device = geometry, dtype, device
        self.tables: dict[Hashable, Any] = {}  # see `derived`
        self.mask = torch.tensor(geometry.mask, device=device)
        self.kernel = self._tensor(green_kernel(geometry))
        self._convolution = Convolution(self.kernel, geometry.pixels, geometry.pixels)
        # G_mea (R, N, N): row r gives receiver r's field from the currents.
        self.receiver_rows = self._waves(geometry.receivers, quadrature(geometry)[0])
        # E_inc (S, N, N).
        if geometry.sources is None:
            x, y = np.meshgrid(geometry.axis, geometry.axis)
            path = np.tensordot(geometry.directions, np.stack([x, y]), 1)
            self.e_inc = self._tensor(geometry.amplitude * np.exp(1j * geometry.wavenumber * path))
        else:
            self.e_inc = self._waves(geometry.sources, 0.25j * geometry.amplitude)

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
    def adjoint_rows(self) -> Tensor:
        """conj(G_mea), (R, N * N)."""
        return self.receiver_rows.flatten(1).conj_physical()

    @cached_property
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

    def _waves(self, antennas: NDArray, factor: complex) -> Tensor:
        """factor H0(k |x - antenna|) on the grid, (count, N, N)."""
        axis, k = self.geometry.axis, self.geometry.wavenumber
        distances = (np.hypot(axis - x, axis[:, None] - y) for x, y in antennas)
        return torch.stack([self._tensor(factor * hankel0(k, r)) for r in distances])

    def _tensor(self, values: NDArray) -> Tensor:
        return torch.from_numpy(values).to(self.device, self.dtype)


_recent: dict[tuple[Geometry, torch.dtype, torch.device], Operators] = {}


def operators(geometry: Geometry, like: Tensor | None = None) -> Operators:
    """The geometry's operators in the precision and on the device of the complex tensor `like`.

    The latest are kept, up to `KEPT_BYTES`. Default: complex64 on the CPU.
    """
    like = torch.empty(0, dtype=torch.complex64, device="cpu") if like is None else like
    key = (geometry, like.dtype, like.device)
    if (ops := _recent.pop(key, None)) is None:
        with torch.inference_mode(False):  # kept tensors must stay usable under autograd
            ops = Operators(*key)
        while sum(o.e_inc.nbytes + o.receiver_rows.nbytes for o in _recent.values()) > KEPT_BYTES:
            del _recent[next(iter(_recent))]
    _recent[key] = ops
    return ops


def derived(function: Callable[..., T]) -> Callable[..., T]:
    """Keep `function(ops, *arguments)` for as long as `ops` itself."""

    @wraps(function)
    def kept(ops: Operators, *arguments: Hashable) -> T:
        if (function, arguments) not in ops.tables:
            with torch.inference_mode(False):
                ops.tables[function, arguments] = function(ops, *arguments)
        return ops.tables[function, arguments]

    return kept
