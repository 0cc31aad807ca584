"""The paper's losses, equations 14a-c.

A loss is a callable `(chi_hat, batch) -> Loss`, or one that returns a scalar tensor to minimise.
Its `needs` names the optional fields of `Batch` that it reads. Norms run over the whole batch.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import abs2, energy
from isp.physics.operators import Operators


@dataclass
class Batch:
    """The truth about B scenes. Optional fields are None unless the loss needs them."""

    ops: Operators
    chi: Tensor  # (B, N, N)
    intensity: Tensor | None = None  # sum_s |E_tot|^2, (B, N, N)
    j: Tensor | None = None  # (B, S, N, N)
    e_tot: Tensor | None = None  # (B, S, N, N)
    e_sca_doi: Tensor | None = None  # (B, S, N, N), with noise at the training SNR


class Loss(NamedTuple):
    objective: Tensor  # what is minimised
    terms: dict[str, Tensor]  # what is logged; "total" is the equation as printed


def squared_norm(values: Tensor) -> Tensor:
    return energy(values, values.ndim)


def _processes() -> int:
    """How many share the batch."""
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    return torch.distributed.get_world_size() if distributed else 1


def _whole_batch(**sums: Tensor) -> dict[str, Tensor]:
    """Sums over this process's scenes, scaled so that their mean over processes is the batch's."""
    return {name: value * _processes() for name, value in sums.items()}


@dataclass
class ContrastLoss:
    """||chi - chi_hat||^2 (14a), minimised per scene."""

    needs: ClassVar[tuple[str, ...]] = ()

    def __call__(self, chi_hat: Tensor, batch: Batch) -> Loss:
        contrast = squared_norm(batch.chi - chi_hat)
        return Loss(contrast / len(chi_hat), _whole_batch(total=contrast, contrast=contrast))


@dataclass
class _GuidedLoss:
    """1/2 ||Q - Q_hat||^2 + beta ||chi - chi_hat||^2, with beta = 2 ||Q||^2 / ||chi||^2.

    Args:
        divide_by_beta: minimise total / (beta B): the same minimiser, at the scale of 14a and
            whatever the sources' amplitude. Otherwise minimise total / B as it would be with an
            incident field of unit amplitude.
    """

    divide_by_beta: bool = True

    def __post_init__(self) -> None:
        checks.flag("divide_by_beta", self.divide_by_beta)

    def norms(self, chi_hat: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """||Q - Q_hat||^2 and ||Q||^2."""
        raise NotImplementedError

    def __call__(self, chi_hat: Tensor, batch: Batch) -> Loss:
        error, size = self.norms(chi_hat, batch)
        sizes = torch.stack([size, squared_norm(batch.chi)]).detach()
        if _processes() > 1:
            torch.distributed.all_reduce(sizes)
        incident = abs2(batch.ops.e_inc[:, ::8, ::8]).mean()
        # An all-air batch has beta = 0/0. It takes the weak-scatterer limit of 14b's beta.
        weak = 2 * len(batch.ops.e_inc) * incident
        beta = torch.where(sizes.min() > 0, 2 * sizes[0] / sizes[1], weak)
        physics, contrast = error / 2, squared_norm(batch.chi - chi_hat)
        total = physics + beta * contrast
        scale = len(chi_hat) * (beta if self.divide_by_beta else incident)
        terms = _whole_batch(total=total, physics=physics, contrast=contrast) | {"beta": beta}
        return Loss(total / scale, terms)


class CurrentLoss(_GuidedLoss):
    """14b: Q = J and Q_hat = E_tot chi_hat.

    As J = chi E_tot, both norms need only sum_s |E_tot|^2, one real image a scene.
    """

    needs = ("intensity",)

    def norms(self, chi_hat: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.intensity is not None
        error = (batch.intensity * abs2(batch.chi - chi_hat)).sum()
        return error, (batch.intensity * abs2(batch.chi)).sum()


class FieldLoss(_GuidedLoss):
    """14c: Q = E_sca_DOI and Q_hat = G_DOI (E_tot chi_hat), with the true E_tot."""

    needs = ("e_tot", "e_sca_doi")

    def norms(self, chi_hat: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.e_tot is not None and batch.e_sca_doi is not None
        predicted = batch.ops.g_doi(batch.e_tot * chi_hat[:, None])
        return squared_norm(predicted - batch.e_sca_doi), squared_norm(batch.e_sca_doi)
