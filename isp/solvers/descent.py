"""One scene's damped Gauss-Newton iteration."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor

from isp.physics.arrays import abs2, energy
from isp.physics.geometry import Geometry
from isp.physics.noise import beyond_noise, noise_level
from isp.physics.operators import Operators
from isp.physics.state import ConvergenceError
from isp.solvers.base import Solution, by_frequency, physical
from isp.solvers.jacobian import Jacobian, Scattering, largest_eigenvalue, normal
from isp.solvers.prior import TotalVariation

MISFIT_FLOOR = 0.01  # no model is trusted further than this
ERROR_SAMPLES = 150  # independent values in a frequency's model error, which is smooth
STEP_LENGTHS = (1.0, 0.4, 0.15)
SPARSITY = 0.3  # the prior's weight on cells, against that on edges


@dataclass
class Channel:
    """One scene's measurements (S, R) at one frequency; `noise` is ||noise|| / ||data||."""

    ops: Operators
    data: Tensor
    noise: float
    size: float = field(init=False)

    def __post_init__(self) -> None:
        self.size = float(self.data.to(torch.complex128).norm()) or 1.0
        if self.size < 1e-15:
            raise ValueError(
                f"the measurements are only {self.size:.1g} of the amplitude, too weak for "
                "single precision: check the amplitude, and the background's loss"
            )
        # A passive object returns at most the incident wave in each of its 2 k a + 1 harmonics.
        geometry, rows = self.ops.geometry, self.ops.receiver_rows
        k = abs(geometry.wavenumber)
        outgoing = 4 * rows.abs().max() / (k * geometry.cell_size) ** 2
        limit = self.ops.e_inc.abs().max() * outgoing * (2**0.5 * k * geometry.size + 3)
        if (excess := float(self.data.abs().max() / limit)) > 3:
            raise ValueError(
                f"the measurements are {excess:.3g} times stronger than any object in this domain "
                "can scatter: calibrate them, or give the geometry its sources' amplitude"
            )

    def misfit(self, state: Scattering) -> float:
        return float(((state.e_sca_mea - self.data) / self.size).norm())

    def variance(self, misfit: float) -> float:
        """Of one measurement's error, over ||data||^2. What noise does not explain counts for more.

        This is what sets the regularisation: strong while the fit is poor, then as the noise asks.
        """
        count = int(self.ops.geometry.mask.sum())
        unexplained = beyond_noise(misfit, self.noise) ** 2 + MISFIT_FLOOR**2
        return min(self.noise, misfit) ** 2 / count + unexplained / min(count, ERROR_SAMPLES)


def channels(geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> list[list[Channel]]:
    """For each scene, its frequencies, lowest first."""
    pairs = [(o, d, noise_level(o, d, snr)) for o, d in by_frequency(geometry, e_sca_mea)]
    return [
        [Channel(ops, data[scene], float(noise[scene].nan_to_num())) for ops, data, noise in pairs]
        for scene in range(len(e_sca_mea))
    ]


class Settings(NamedTuple):
    """The first four are those of `GaussNewton`."""

    inner: int
    smoothing: float
    lossy: bool
    tolerance: float
    knee: float = torch.inf  # of the prior, as a share of the largest contrast
    balanced: bool = False  # as in `Scattering.linearised`
    region: Tensor | None = None  # (N, N), the only cells that may change
    anchor: tuple[Tensor, Tensor] | None = None  # (chi_0, w) add sum w |chi - chi_0|^2


class Descent:
    """Starts at `chi` (N, N), after the misfits in `history`.

    Each step linearises the measurements, solves that problem by FISTA, and backtracks on the
    true cost.
    """

    def __init__(
        self, settings: Settings, scene: list[Channel], chi: Tensor, history: Sequence[float] = ()
    ) -> None:
        self.settings, self.scene, self.history = settings, scene, list(history)
        region = settings.region
        self.cells = slice(None) if region is None else region.flatten().nonzero()[:, 0]
        self.anchor, self.pull = settings.anchor or (chi, torch.zeros_like(chi.real))
        self.chi = self._complex(self._real(chi))
        self.states = [Scattering(channel.ops, self.chi) for channel in scene]
        self.converged = False
        self.damping = 0.1
        self.dual = chi.real.new_zeros(2, *self._real(chi).shape)

    @property
    def misfits(self) -> list[float]:
        return [c.misfit(state) for c, state in zip(self.scene, self.states, strict=True)]

    @property
    def misfit(self) -> float:
        """The RMS over frequencies."""
        return (sum(misfit**2 for misfit in self.misfits) / len(self.scene)) ** 0.5

    @property
    def unexplained(self) -> float:
        """The part of the misfit that is not noise."""
        noise_power = sum(channel.noise**2 for channel in self.scene) / len(self.scene)
        return beyond_noise(self.misfit, noise_power**0.5)

    def run(self, steps: int) -> Self:
        for _ in range(steps):
            if not self.converged:
                self.step()
                self.history.append(self.misfit)
        return self

    def step(self) -> None:
        settings = self.settings
        linear = [
            state.linearised(self.cells, c.variance(misfit) ** -0.5 / c.size, settings.balanced)
            for c, state, misfit in zip(self.scene, self.states, self.misfits, strict=True)
        ]
        jacobians = [jacobian for jacobian, _ in linear]
        diagonal = torch.stack([jacobian.sensitivity() for jacobian in jacobians]).sum(0)
        # The prior is weighed against the slope that errors of this variance give a cell.
        weight = settings.smoothing * float(diagonal.mean().sqrt())
        knee = settings.knee * (float(self.chi.abs().max()) or 1.0)
        edges = weight * len(self.chi) / 64  # so that an outline costs the same on any grid
        prior = TotalVariation(self._real(self.chi), edges, weight * SPARSITY, knee)

        def residuals(states: list[Scattering]) -> list[Tensor]:
            triples = zip(linear, states, self.scene, strict=True)
            return [weigh(state.e_sca_mea - c.data) for (_, weigh), state, c in triples]

        def cost(chi: Tensor, states: list[Scattering]) -> float:
            data = sum(float(energy(residual, 2)) for residual in residuals(states))
            return (
                data + float((self.pull * abs2(chi - self.anchor)).sum()) + prior(self._real(chi))
            )

        target = self._linear_solution(jacobians, diagonal, residuals(self.states), prior)
        before = cost(self.chi, self.states)
        for length in STEP_LENGTHS:
            chi = torch.lerp(self.chi, target, length)
            try:
                states = [Scattering(channel.ops, chi) for channel in self.scene]
            except ConvergenceError:
                continue
            if cost(chi, states) < before:
                change = (target - self.chi).norm()
                self.converged = bool(change <= settings.tolerance * chi.norm())
                self.damping *= 0.3 if length == 1 else 4
                self.chi, self.states = chi, states
                return
        self.converged = self.damping > 1  # not even a short step down the gradient helps
        self.damping = max(30 * self.damping, 0.3)

    def _linear_solution(
        self,
        jacobians: list[Jacobian],
        diagonal: Tensor,
        residuals: list[Tensor],
        prior: TotalVariation,
    ) -> Tensor:
        """Minimise ||A d + r||^2 + damping |d|^2 + anchor + prior over chi + d, by FISTA.

        Each cell's step is scaled by its sensitivity, the diagonal of A^H A.
        """
        diagonal = diagonal + 0.1 * diagonal.mean()
        root = diagonal.rsqrt()
        slope = torch.stack(list(map(Jacobian.adjoint, jacobians, residuals))).sum(0)
        largest = largest_eigenvalue(lambda v: root * normal(jacobians, root * v), slope * root + 1)
        pull, start = self.pull.flatten()[self.cells], self.chi.flatten()[self.cells]
        slope += pull * (start - self.anchor.flatten()[self.cells])
        stiffness = self.damping * diagonal + pull
        step = self._image(0.5 / (largest * diagonal + stiffness))[None]
        proximal = prior.proximal(step, self.dual, self._project)

        x = y = self._real(self.chi)
        for iteration in range(self.settings.inner):
            change = self._complex(y).flatten()[self.cells] - start
            gradient = normal(jacobians, change).addcmul_(change, stiffness).add_(slope)
            descended = torch.addcmul(y, step, self._real(self._image(gradient)), value=-2)
            x, previous = proximal(descended), x
            y = torch.lerp(previous, x, 1 + iteration / (iteration + 3))
        return self._complex(x)

    def _image(self, values: Tensor) -> Tensor:
        """Values on the region's cells as an image, zero elsewhere."""
        if isinstance(self.cells, slice):
            return values.view(self.chi.shape)
        image = values.new_zeros(self.chi.numel())
        return image.index_copy_(0, self.cells, values).view_as(self.chi)

    def _real(self, chi: Tensor) -> Tensor:
        return torch.stack([chi.real, chi.imag]) if self.settings.lossy else chi.real[None]

    def _complex(self, x: Tensor) -> Tensor:
        return torch.complex(x[0], x[1]) if self.settings.lossy else x[0].to(self.anchor.dtype)

    def _project(self, x: Tensor) -> Tensor:
        background = self.scene[0].ops.geometry.background
        if background == 1:
            return x.clamp_(min=0)
        return self._real(physical(self._complex(x), background))


def collect(scenes: Iterable[tuple[Descent, list[str]]]) -> Solution:
    """From each scene's descent and doubts; a descent's factors are freed before the next."""
    kept = [(d.chi, d.converged, d.history, d.misfits, doubts) for d, doubts in scenes]
    chi, converged, history, misfits, doubts = map(list, zip(*kept, strict=True))
    return Solution(
        torch.stack(chi), torch.tensor(converged), history, torch.tensor(misfits), doubts
    )
