"""Losses for training. Equation numbers are those of "the paper": Liu, Roy, Prasad and Agarwal,
IEEE Trans. Computational Imaging 8, 236 (2022).

A loss is a callable `(chi_hat, batch) -> Loss`, or one that returns a scalar tensor to minimise.
Its `needs` names the optional fields of `Batch` that it reads, and `supervised` is false if it
never reads the truth. Norms run over the whole batch.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from isp import checks
from isp.physics.arrays import abs2, energy
from isp.physics.green import Green
from isp.physics.operators import Operators, derived
from isp.physics.physics import Physics

NO_TRUTH = (
    "the loss reads the truth, which measured data lack: "
    "use loss=measurement, with loss.truth_weight=0"
)
SOLVE_TOLERANCE = 1e-3  # of the measurement loss's forward solves, below any training noise


@dataclass
class Batch:
    """What a loss knows of B scenes. The last four fields are None unless the loss needs them.

    Attributes:
        physics: the set-up's `isp.Physics`.
        e_sca_mea: the measurements, (B, [F,] S, R), with the very noise that the network saw.
        truth: the true contrast, if there is one. Read it as `chi`.
        intensity: the sum of |E_tot|^2 over sources and frequencies, (B, N, N).
        j: the induced current, (B, [F,] S, N, N).
        e_tot: the total field in the domain, (B, [F,] S, N, N).
        e_sca_doi: the scattered field there, with noise at the training SNR.
    """

    physics: Physics
    e_sca_mea: Tensor
    truth: Tensor | None = None
    intensity: Tensor | None = None
    j: Tensor | None = None
    e_tot: Tensor | None = None
    e_sca_doi: Tensor | None = None

    @property
    def chi(self) -> Tensor:
        """The true contrast, (B, N, N)."""
        if self.truth is None:
            raise ValueError(NO_TRUTH)
        return self.truth

    @property
    def ops(self) -> Green:
        """Short for `physics.ops`."""
        return self.physics.ops


class Loss(NamedTuple):
    """What a loss returns.

    Attributes:
        objective: the scalar to minimise.
        terms: scalars to log, by name. In the paper's losses, "total" is the equation as printed.
    """

    objective: Tensor
    terms: dict[str, Tensor]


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
    """The squared error ||chi - chi_hat||^2 (14a), averaged over scenes."""

    needs: ClassVar[tuple[str, ...]] = ()

    def __call__(self, chi_hat: Tensor, batch: Batch) -> Loss:
        contrast = squared_norm(batch.chi - chi_hat)
        return Loss(contrast / len(chi_hat), _whole_batch(total=contrast, contrast=contrast))


@dataclass
class RootLoss:
    """The mean over scenes of sqrt(MSE + floor^2), which is not in the paper.

    Under 14a, the few scenes that a network cannot solve outweigh all that it nearly can.

    Args:
        floor: the RMS error of chi below which a scene counts as solved.
    """

    floor: float = 0.03
    needs: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        checks.positive("floor", self.floor)

    def __call__(self, chi_hat: Tensor, batch: Batch) -> Loss:
        mse = abs2(batch.chi - chi_hat).mean((1, 2))
        return Loss((mse + self.floor**2).sqrt().mean(), {"mse": mse.mean()})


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
        incident = abs2(batch.ops.e_inc[..., ::8, ::8]).mean()
        # An all-air batch has beta = 0/0. It takes the weak-scatterer limit of 14b's beta.
        weak = 2 * batch.ops.e_inc.shape[:-2].numel() * incident
        beta = torch.where(sizes.min() > 0, 2 * sizes[0] / sizes[1], weak)
        physics, contrast = error / 2, squared_norm(batch.chi - chi_hat)
        total = physics + beta * contrast
        scale = len(chi_hat) * (beta if self.divide_by_beta else incident)
        terms = _whole_batch(total=total, physics=physics, contrast=contrast) | {"beta": beta}
        return Loss(total / scale, terms)


class CurrentLoss(_GuidedLoss):
    """The current's error, 1/2 ||J - E_tot chi_hat||^2, plus beta times the contrast's (14b).

    As J = chi E_tot, both norms need only sum_s |E_tot|^2, one real image a scene.
    """

    needs = ("intensity",)

    def norms(self, chi_hat: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.intensity is not None
        error = (batch.intensity * abs2(batch.chi - chi_hat)).sum()
        return error, (batch.intensity * abs2(batch.chi)).sum()


class FieldLoss(_GuidedLoss):
    """The error of the scattered field in the domain, plus beta times the contrast's (14c).

    The first is 1/2 ||E_sca_DOI - G_DOI (E_tot chi_hat)||^2, with the true E_tot.
    """

    needs = ("e_tot", "e_sca_doi")

    def norms(self, chi_hat: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.e_tot is not None and batch.e_sca_doi is not None
        predicted = batch.ops.g_doi(batch.e_tot * batch.physics.contrast(chi_hat))
        return squared_norm(predicted - batch.e_sca_doi), squared_norm(batch.e_sca_doi)


@dataclass
class MeasurementLoss:
    """1/2 ||E_sca_mea - F(chi_hat)||^2 + beta ||chi - chi_hat||^2 (11), F being the forward model.

    It minimises total / (s B), where s is a cell's mean sensitivity, |dF / dchi|^2 summed over the
    data, in the empty domain. That is the scale of 14a, whatever the sources' amplitude.

    Args:
        truth_weight: beta / s. With 0, the truth is never read.
        faint: cells under this share of a scene's largest |chi_hat| scatter once, in the field of
            the others. That is right to second order in their contrast, and keeps the solve on
            the object's cells, which is many times faster. With 0, every cell is solved for.
    """

    truth_weight: float = 0.0
    faint: float = 0.1
    needs: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        checks.number("truth_weight", self.truth_weight, 0)
        checks.number("faint", self.faint, 0, 1)

    @property
    def supervised(self) -> bool:
        return self.truth_weight > 0

    def __call__(self, chi_hat: Tensor, batch: Batch) -> Loss:
        predicted = torch.stack([self.predicted(chi, batch.physics) for chi in chi_hat])
        sensitivity = sum(map(_sensitivity, batch.ops))
        terms = {"physics": squared_norm(batch.e_sca_mea - predicted) / 2}
        total = terms["physics"]
        if self.truth_weight:
            terms["contrast"] = squared_norm(batch.chi - chi_hat)
            total = total + self.truth_weight * sensitivity * terms["contrast"]
        return Loss(total / (sensitivity * len(chi_hat)), _whole_batch(total=total, **terms))

    def predicted(self, chi_hat: Tensor, physics: Physics) -> Tensor:
        """F(chi_hat) of one scene. The Jacobian carries the gradient, so it costs no solve."""
        size = chi_hat.detach().abs()
        strong = chi_hat.detach() * (size >= self.faint * size.max())
        state = physics.solve(strong, SOLVE_TOLERANCE)
        return state.data + physics.linearise(state)(chi_hat - strong)


@derived
def _sensitivity(ops: Operators) -> float:
    sources, receivers = (
        abs2(ops.flat(f).to(torch.complex128)) for f in (ops.e_inc, ops.receiver_rows)
    )
    return float((ops.mask.double() @ receivers * sources).sum()) / ops.geometry.pixels**2
