"""Users' arrays, NumPy or torch, to complex tensors and back; and small sums over them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

Array = Any  # a NumPy array or a tensor, whichever the user gave


def as_complex(name: str, values: Array) -> Tensor:
    """A tensor: complex128 from double-precision input, complex64 from any other."""
    if not isinstance(values, Tensor):
        try:
            array = np.asarray(values)
            values = torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{name} must be an array of numbers, got {values!r:.80}") from error
    return values.to(complex_type(values)).resolve_conj()


def complex_type(values: Tensor) -> torch.dtype:
    double = values.dtype in (torch.float64, torch.complex128)
    return torch.complex128 if double else torch.complex64


def check_shape(name: str, values: Tensor, shape: tuple[int, ...]) -> None:
    """Require `shape` as the last axes, and at least one scene."""
    if values.shape[-len(shape) :] != shape or values.numel() == 0:
        expected = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have shape (..., {expected}), got {tuple(values.shape)}")


def check_finite(name: str, values: Tensor) -> None:
    if not values.sum().isfinite() and len(bad := (~values.isfinite()).nonzero()):
        raise ValueError(f"{name} holds NaN or infinity, first at {bad[0].tolist()}")


def like(result: Tensor, given: Array) -> Array:
    """`result` as a tensor if the user gave one, else as a NumPy array."""
    return result if isinstance(given, Tensor) else result.numpy(force=True)


def as_numpy(values: Array) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else values


def contrast_of(eps_r: Tensor, background: complex) -> Tensor:
    """chi = eps_r / background - 1, exactly zero where they differ by rounding alone."""
    chi = eps_r / background - 1
    return chi - (chi * (chi.abs() < 1e-6)).detach()


def abs2(values: Tensor) -> Tensor:
    """|z|^2 of a complex tensor, without the square root."""
    return values.real.square() + values.imag.square()


def energy(values: Tensor, axes: int) -> Tensor:
    """The sum of |z|^2 over the last `axes` axes."""
    return torch.view_as_real(values.resolve_conj()).flatten(-axes - 1).square().sum(-1)


def total_intensity(fields: Tensor, axis: int) -> Tensor:
    """The sum of |field|^2 over the antennas' `axis`, counted from the end."""
    return torch.view_as_real(fields).square().sum(axis - 1).sum(-1)


def rms(values: Tensor) -> Tensor:
    """Of real values, over the last axis."""
    return values.square().mean(-1).sqrt()


def divide(numerator: Tensor, denominator: Tensor) -> Tensor:
    """A quotient that is the numerator where the denominator is 0, as in an empty scene's 0/0."""
    return numerator / torch.where(denominator == 0, 1, denominator)


def split_cells(images: Tensor, split: int) -> Tensor:
    return images.repeat_interleave(split, -1).repeat_interleave(split, -2)


def merge_cells(images: Tensor, split: int) -> Tensor:
    """Means over squares of split x split cells."""
    if split == 1:
        return images
    return images.unflatten(-1, (-1, split)).unflatten(-3, (-1, split)).mean((-1, -3))


def blurred(images: Tensor, cells: float) -> Tensor:
    """Images (..., N, N) under a Gaussian of that standard deviation. The map is symmetric."""
    steps = torch.arange(images.shape[-1], device=images.device)
    kernel = (-(((steps[:, None] - steps) / cells) ** 2) / 2).exp()
    kernel = (kernel * (kernel > 1e-4) / kernel.sum(1).max()).to(images.dtype)
    return kernel @ images @ kernel


def filled(cells: Tensor) -> Tensor:
    """Some cells (N, N) with their holes: all that have one of them to each of the four sides."""
    solid, inside = cells.int(), torch.ones_like(cells)
    for axis in (0, 1):
        before = solid.cumsum(axis)
        inside &= (before > 0) & (before - solid < solid.sum(axis, keepdim=True))
    return inside


def resampled(image: Tensor, pixels: int) -> Tensor:
    """An image (n, n) on another grid over the same square, by the nearest cell."""
    if pixels == len(image):
        return image
    nearest = ((torch.arange(pixels) + 0.5) * len(image) / pixels).long().to(image.device)
    return image[nearest][:, nearest]
