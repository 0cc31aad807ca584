"""Products with a contrast that is a number in each cell, (B, N, N), or a symmetric tensor.

Tensors, (B, 2, 2, N, N), act on the x and y parts of TE's fields.
"""

import torch
from torch import Tensor

from isp.physics.arrays import divide


def is_tensor(chi: Tensor) -> bool:
    return chi.ndim == 5


def mean_of(chi: Tensor) -> Tensor:
    """Over directions, (B, N, N)."""
    return (chi[:, 0, 0] + chi[:, 1, 1]) / 2 if is_tensor(chi) else chi


def times(chi: Tensor, fields: Tensor) -> Tensor:
    """chi E, for fields (B, C K, N, N)."""
    if not is_tensor(chi):
        return chi[:, None] * fields
    x, y = fields[:, 0::2, None], fields[:, 1::2, None]
    return torch.addcmul(chi[:, None, 0] * x, chi[:, None, 1], y).flatten(1, 2)


def inverse(chi: Tensor) -> Tensor:
    """1 / chi; and 0 where chi is."""
    if not is_tensor(chi):
        return divide(chi != 0, chi)
    (xx, xy), (_, yy) = chi.to(torch.complex128).permute(1, 2, 0, 3, 4)
    adjugate = torch.stack([yy, -xy, -xy, xx], 1).unflatten(1, (2, 2))
    return divide(adjugate, (xx * yy - xy * xy)[:, None, None]).to(chi.dtype)


def derivative(chi: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Of the sum of left^T chi right over the fields (B, C K, N, N), by chi. It reuses `left`."""
    if not is_tensor(chi):
        return left.mul_(right).sum(1)
    return torch.einsum("bsaij,bscij->bacij", *(f.unflatten(1, (-1, 2)) for f in (left, right)))
