"""Back-propagation (BP), the non-iterative estimate of the contrast."""

import torch
from torch import Tensor

from isp.physics.arrays import divide, energy
from isp.physics.operators import Operators, derived

POINTS_AT_ONCE = 2**19  # of J, on a CPU: a few of the paper's scenes, which stay in the cache


def backpropagated_current(ops: Operators, e_sca_mea: Tensor) -> Tensor:
    """J = gamma G_mea^H E_sca_mea: (..., S, R) to (..., S, N, N)."""
    return ops.g_mea_adjoint(_fitted(ops, e_sca_mea))


def backpropagate(ops: Operators, e_sca_mea: Tensor) -> Tensor:
    """chi = sum_s J conj(E) / sum_s |E|^2, with E = E_inc + G_DOI J: (..., S, R) to (..., N, N)."""
    radiated = _tables(ops)[1]
    scale = abs(ops.geometry.amplitude)
    e_inc = ops.flat(ops.e_inc) / scale
    images = []
    step = max(1, POINTS_AT_ONCE // e_inc.numel()) if e_sca_mea.is_cpu else 256
    fitted = _fitted(ops, e_sca_mea / scale).reshape(-1, *ops.mask.shape)
    for weights in ops.gathered(fitted).split(step):
        j, field = weights @ ops.adjoint_basis, (weights @ radiated).add_(e_inc)
        images.append(divide(*contrast_fit(ops.unflat(j), ops.unflat(field), -3)))
    return torch.cat(images).view(e_sca_mea.shape[:-2] + ops.e_inc.shape[1:])


def contrast_fit(j: Tensor, e_tot: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """sum J conj(E_tot) and sum |E_tot|^2 along `dim`. Their ratio best fits J = chi E_tot."""
    conjugate = e_tot.conj_physical()
    overlap = (j * conjugate).sum(dim)
    power = conjugate * e_tot if overlap.requires_grad else conjugate.mul_(e_tot)
    return overlap, power.sum(dim).real


def _fitted(ops: Operators, e_sca_mea: Tensor) -> Tensor:
    """gamma E_sca_mea, where gamma fits G_mea G_mea^H E_sca_mea to it for each source."""
    measured = e_sca_mea * ops.mask
    gram = _tables(ops)[0]
    echo = (ops.gathered(measured) @ gram * ops.mask).to(torch.complex128)
    gamma = divide(torch.linalg.vecdot(echo, measured.to(echo.dtype)), energy(echo, 1))
    return gamma[..., None].to(measured.dtype) * measured


@derived
def _tables(ops: Operators) -> tuple[Tensor, Tensor]:
    """G_mea G_mea^H and G_DOI G_mea^H, transposed, on the receivers' basis. BP needs no FFT."""
    currents = ops.unflat(ops.adjoint_basis)
    return ops.received(currents), ops.flat(ops.g_doi(currents))
