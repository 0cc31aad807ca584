"""Inversion by the contraction integral equation (CIE), for strong scatterers.

With R = beta chi / (beta chi + 1), the state equation J = chi E_tot reads

    beta J = R W,    W = beta J + E_inc + G_DOI J,

which is far less nonlinear in R than in chi. J is kept to a band of spatial frequencies, and rounds
of falling beta and widening band each minimise

    ||G_mea J - E_sca_mea||^2 / ||E_sca_mea||^2
        + (state ||beta J - R W||^2 + power ||J||^2) / ||E_inc||^2 + area mean |Re R|.

The last two terms are not in Zhong's paper. A large beta favours a large chi, and without them the
object swells to fill the domain.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from isp import checks, progress
from isp.physics.arrays import abs2, divide, energy, filled
from isp.physics.backprop import contrast_fit
from isp.physics.operators import operators
from isp.physics.physics import Physics
from isp.solvers.base import Problem, Solution, require_phase
from isp.solvers.measures import least_side, resized
from isp.solvers.search import CONFIRMED, Minima


class Round(NamedTuple):
    """The constants of the module's cost."""

    beta: float
    band: float  # in units of the background's wavenumber
    state: float
    power: float
    area: float
    sampling: float = 1.1  # of the grid, over the band's Nyquist rate


# From a random search on generated problems and on Austria.
ROUNDS = (
    Round(beta=4.4, band=2.1, state=0.15, power=1e-2, area=2.5e-2),
    Round(beta=2.2, band=3.0, state=0.6, power=2e-3, area=9e-3),
    Round(beta=0.5, band=4.2, state=2.0, power=3e-4, area=2e-3),
)
# Those rounds leave an object too wide and too weak, which Gauss-Newton mends only up to eps_r 5.
SHARPENING = Round(beta=3.0, band=6.0, state=1.5, power=1e-4, area=2e-2, sampling=1.35)
# The first image is a uniform haze, of this contrast times the domain's side in wavelengths: under
# half a turn of phase across it. From no contrast, a thick object's first step has the wrong sign.
HAZE = 0.8
FILLS = (3.2, 4.5, 2.2, 3.8, 2.7, 5.5, 1.3, 5.0, 7.0)  # contrasts, closer than a minimum is wide
OUTLINE = 0.5  # the contrast that counts as an object's, above the ripples of a band-limited image
BLUR = 2.3  # cells over which a band-limited edge rises, and so a filling too
WALL = 0.55  # what hollowing leaves, as a share of the object's greatest depth
BODY = 0.7  # share of an object's commonest contrast, from which a cell belongs to its shape
SAME = 0.15  # images that differ by less than this share are one minimum

LEAST_SIDE = 2.0  # wavelengths: a smaller domain gets as many modes, for its objects are smaller
HIGHEST_ORDER = 40  # of a sine mode: a round's time grows as its sixth power
MEMORY = 8  # steps that L-BFGS remembers
STEP_LENGTHS = (1.0, 0.3, 0.1, 0.03, 0.01)  # of the backtracking line search
CHECK_EVERY, REFACTOR_EVERY = 10, 20  # steps; a factorisation costs about as much as seven
RIDGE = 1e-5  # of the preconditioner's mean diagonal, to keep it definite in single precision


class Minimum(NamedTuple):
    """Where a round ended: chi, the cost, and the misfit of G_mea J by step."""

    chi: Tensor
    cost: float
    converged: bool
    history: list[float]


class _Point(NamedTuple):
    """The cost at some coefficients, with the best R for them."""

    coefficients: Tensor  # (S, M)
    fields: Tensor  # beta J, W and the data's error, side by side: (S, 2 P + R)
    r: Tensor  # (P,)
    state_error: Tensor  # (S, P)
    data_error: Tensor  # (S, R)
    cost: float


def _dot(a: Tensor, b: Tensor) -> float:
    """Re <a, b>."""
    return float(torch.vdot(a.flatten(), b.flatten()).real)


def sine_modes(highest: float, pixels: int, like: Tensor) -> Tensor:
    """Orthonormal sin(pi m y) sin(pi n x) on the unit square, m^2 + n^2 <= highest^2: (M, N, N)."""
    orders = torch.arange(1, pixels + 1, dtype=like.real.dtype, device=like.device)
    sines = functional.normalize(torch.sin(math.pi * orders[:, None] * (orders - 0.5) / pixels))
    m, n = (orders[:, None] ** 2 + orders**2 <= highest**2).nonzero().T
    return (sines[m, :, None] * sines[n, None, :]).to(like.dtype)


class Contraction:
    """One round's cost at a scene's lowest frequency, on a grid of P cells that suits its band.

    The unknowns are the coefficients (S, M) of J's sine modes, since the best R for any J is known
    cell by cell. The cost is scaled so that the state term has weight 1.
    """

    def __init__(self, solver: "CIE", scene: Problem, round_: Round) -> None:
        scene = scene.lowest(1)
        (geometry,), (data,) = scene.physics.per_frequency, scene.physics.ops.split(scene.data)
        side, self.beta, self.solver = least_side(geometry), round_.beta, solver
        highest = min(2 * round_.band * max(side, LEAST_SIDE), HIGHEST_ORDER)
        self.pixels = math.ceil(round_.sampling * highest)
        ops = operators(geometry.replace(pixels=self.pixels), data)
        self.mask, self.cells = ops.mask, ops.components * self.pixels**2

        # In units that bring E_inc near 1, so that no product of fields underflows.
        unit = ops.e_inc.abs().mean()
        e_inc, data = divide(ops.flat(ops.e_inc), unit), divide(data * ops.mask, unit)
        scale = float(energy(e_inc, 2)) / round_.state
        self.data_norm = math.sqrt(scale) or 1.0
        weight = self.data_norm / (float(data.to(torch.complex128).norm()) or 1.0)
        self.power, self.area = round_.power / round_.state, round_.area * scale / self.pixels**2

        # The fields are coefficients @ matrix + offset.
        modes = ops.confined(sine_modes(highest, self.pixels, data)).flatten(1)
        modes = torch.block_diag(*[modes] * ops.components)
        beta_j, radiated = self.beta * modes, ops.flat(ops.g_doi(ops.unflat(modes)))
        measured = modes @ ops.flat(ops.receiver_rows).T
        self.matrix = torch.cat([beta_j, beta_j + radiated, weight * measured], 1)
        self.adjoint = self.matrix.mH.contiguous().resolve_conj()
        self.offset = torch.cat([torch.zeros_like(e_inc), e_inc, -weight * data], 1)

        # From a void, short of R's pole at -1 / beta, to the most that the band resolves.
        void = min((1 / geometry.eps_background).real - 1, 0)
        contrasts = max(void, -0.5 / self.beta), (highest / 2 / side) ** 2
        self.real_bounds = [self.beta * chi / (self.beta * chi + 1) for chi in contrasts]
        least_loss = -math.inf if geometry.eps_background.imag else 0.0
        self.imag_bounds = (least_loss, math.inf) if solver.lossy else (0.0, 0.0)

    def minimum(self, chi: Tensor) -> Minimum:
        """Descend from an image on any grid, by L-BFGS on top of the Hessian for a fixed R."""
        beta_chi = self.beta * resized(chi, self.pixels).flatten()
        r = self._bounded(divide(beta_chi, beta_chi + 1))
        factor = self._factor(r)
        point = self._at(self.offset.new_zeros(len(self.offset), len(factor)), self.offset, r)
        coefficients = -_solve(factor, self._gradient(point))  # the best J for that R
        point = self._at(coefficients, coefficients @ self.matrix + self.offset)
        gradient, checked, converged = self._gradient(point), point.cost, False
        memory: deque[tuple[Tensor, Tensor, float]] = deque(maxlen=MEMORY)
        history = []
        for step in range(1, self.solver.iterations + 1):
            history.append(float(point.data_error.norm()) / self.data_norm)
            progress.step("the contraction integral equation")
            lower = self._line_search(point, _lbfgs_direction(gradient, memory, factor))
            if lower is None:
                converged = True
                break
            moved, previous = lower.coefficients - point.coefficients, gradient
            point, gradient = lower, self._gradient(lower)
            if (curvature := _dot(moved, change := gradient - previous)) > 0:
                memory.append((moved, change, curvature))
            if step % CHECK_EVERY == 0:
                if converged := point.cost > (1 - self.solver.tolerance) * checked:
                    break
                checked = point.cost
            if step % REFACTOR_EVERY == 0:
                factor = self._factor(point.r)
        chi = divide(point.r, self.beta * (1 - point.r)).nan_to_num(0, 0, 0)
        return Minimum(chi.view(self.pixels, -1), point.cost, converged, history)

    def _split(self, fields: Tensor) -> tuple[Tensor, ...]:
        return fields.tensor_split([self.cells, 2 * self.cells], 1)

    def _minus(self, r: Tensor) -> Tensor:
        """-R for each component of the fields."""
        return -r.tile(self.cells // len(r))

    def _bounded(self, r: Tensor) -> Tensor:
        return torch.complex(r.real.clamp(*self.real_bounds), r.imag.clamp(*self.imag_bounds))

    def _at(self, coefficients: Tensor, fields: Tensor, r: Tensor | None = None) -> _Point:
        beta_j, w, data_error = self._split(fields)
        if r is None:
            shape = (-1, self.pixels**2)
            overlap, power = contrast_fit(beta_j.reshape(shape), w.reshape(shape), 0)
            overlap -= overlap.real.clamp(-self.area / 2, self.area / 2)  # the soft threshold
            r = self._bounded(divide(overlap, power))
        state_error, data_error = torch.addcmul(beta_j, w, self._minus(r)), data_error * self.mask
        cost = _dot(state_error, state_error) + _dot(data_error, data_error)
        cost += self.power * _dot(coefficients, coefficients)
        cost += self.area * float(r.real.abs().sum())
        return _Point(coefficients, fields, r, state_error, data_error, cost)

    def _gradient(self, point: _Point) -> Tensor:
        """Half the cost's. R is at its best, so its own change adds nothing."""
        errors = (
            point.state_error,
            point.state_error * self._minus(point.r).conj_physical(),
            point.data_error,
        )
        return torch.cat(errors, 1) @ self.adjoint + self.power * point.coefficients

    def _factor(self, r: Tensor) -> Tensor:
        """Cholesky's (M, M) of half the Hessian for this R, as if every pair were measured."""
        beta_j, w, measured = self._split(self.matrix)
        errors = torch.cat([torch.addcmul(beta_j, w, self._minus(r)), measured], 1)
        hessian = errors @ errors.mH
        hessian.diagonal().add_(self.power + RIDGE * hessian.diagonal().real.mean())
        return torch.linalg.cholesky_ex(hessian).L

    def _line_search(self, point: _Point, direction: Tensor) -> _Point | None:
        change = direction @ self.matrix
        for length in STEP_LENGTHS:
            coefficients = point.coefficients.add(direction, alpha=length)
            trial = self._at(coefficients, point.fields.add(change, alpha=length))
            if trial.cost < point.cost:
                return trial
        return None


def _solve(factor: Tensor, rows: Tensor) -> Tensor:
    """rows @ inverse(factor factor^H)."""
    return torch.cholesky_solve(rows.mH, factor).mH.contiguous().resolve_conj()


def _lbfgs_direction(
    gradient: Tensor, memory: deque[tuple[Tensor, Tensor, float]], factor: Tensor
) -> Tensor:
    """The two-loop recursion of J. Nocedal, Mathematics of Computation 35, 773 (1980)."""
    direction, shares = -gradient, []
    for moved, change, curvature in reversed(memory):
        shares.append(_dot(moved, direction) / curvature)
        direction.sub_(change, alpha=shares[-1])
    direction = _solve(factor, direction)
    for moved, change, curvature in memory:
        direction.add_(moved, alpha=shares.pop() - _dot(change, direction) / curvature)
    return direction


def depth(chi: Tensor) -> Tensor:
    """Each cell's distance (n, n) from the outside of the objects, whose holes count as inside."""
    inside = filled(abs2(chi) > OUTLINE**2)
    cells = torch.ones_like(inside).nonzero().float()
    outside = functional.pad(~inside, (1, 1, 1, 1), value=True).nonzero().float() - 1
    return torch.cdist(cells, outside).amin(1).view_as(inside) * inside


@dataclass(frozen=True)
class CIE:
    """The contraction integral equation, on the lowest frequency. Its images are smooth.

    Y. Zhong, M. Lambert, D. Lesselier and X. Chen, IEEE Trans. Antennas and Propagation 64, 1788
    (2016).

    It is meant for objects denser than their background; it seldom finds a void.

    A thick object has many minima, which differ by whole turns of the phase inside it but share
    its outline. So further attempts fill the best outline so far with one material after another,
    and then hollow each result, since a resonant core is almost invisible.

    Args:
        attempts: most descents. Of several, the winner is the one from which a few Gauss-Newton
            steps fit the data best. The search ends once they are explained, or after 19.
        sharpen: end with a round of twice as many modes, which takes some eight times as long.
        lossy: whether Im chi may differ from 0.
        iterations: most steps a round.
        tolerance: end a round when ten steps lower its cost by less than this share.
    """

    attempts: int = 1
    sharpen: bool = False
    lossy: bool = True
    iterations: int = 60
    tolerance: float = 0.005

    def __post_init__(self) -> None:
        checks.integer("attempts", self.attempts)
        checks.flag("sharpen", self.sharpen)
        checks.flag("lossy", self.lossy)
        checks.integer("iterations", self.iterations)
        checks.number("tolerance", self.tolerance, 0, 1)

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        require_phase("CIE", physics)
        answers = [self.solve(scene) for scene in Problem.of(physics, e_sca_mea, snr).scenes()]
        chi, _, converged, history = zip(*answers, strict=True)
        return Solution(torch.stack(chi), torch.tensor(converged), list(history))

    def solve(self, scene: Problem) -> Minimum:
        """The best of one scene's `minima`."""
        lowest = scene.lowest(1)
        if self.attempts == 1:
            best = next(self.minima(lowest))
        else:
            judge, tried = Minima(lowest), []
            for minimum in until_fitted(judge, self.minima(lowest)):
                judge.descend(resized(minimum.chi, judge.geometry.pixels))
                tried.append((judge.latest, minimum))
            best = min(tried, key=lambda pair: pair[0])[1]
        return self.sharpened(scene, best.chi) if self.sharpen else best

    def sharpened(self, scene: Problem, chi: Tensor) -> Minimum:
        """The minimum nearest to chi (N, N) in a wider band."""
        return _on_grid(scene, Contraction(self, scene, SHARPENING).minimum(chi))

    def levelled(self, scene: Problem, chi: Tensor) -> Minimum:
        """The minimum nearest to chi's shape in its commonest material, which cools hot spots."""
        size = chi.abs()
        level = torch.where(size >= size.max() / 4, size, torch.nan).nanmedian()
        shape = (level * (size > BODY * level)).to(chi.dtype)
        return _on_grid(scene, Contraction(self, scene, ROUNDS[-1]).minimum(shape))

    def minima(self, scene: Problem) -> Iterator[Minimum]:
        """One scene's distinct minima, passive and on its grid, each when asked for.

        The cost cannot rank them, as it leaves out the finest currents: a forward solve must.
        """
        found: list[Tensor] = []
        for new in islice(self._descents(scene), self.attempts):
            if all((new.chi - old).norm() > SAME * old.norm() for old in found):
                found.append(new.chi)
                yield _on_grid(scene, new)

    def _descents(self, scene: Problem) -> Iterator[Minimum]:
        side = max(least_side(scene.physics.geometry), LEAST_SIDE)
        chi = scene.data.new_full((1, 1), HAZE / side)
        for round_ in ROUNDS:
            cost = Contraction(self, scene, round_)
            best = cost.minimum(chi)
            chi = best.chi
        yield best
        for fill in FILLS:
            body = fill * (depth(best.chi) / BLUR).clamp(max=1).to(chi.dtype)
            yield (solid := cost.minimum(body))
            depths = depth(solid.chi)
            hollowed = solid.chi * (depths <= WALL * depths.max())
            yield (hollow := cost.minimum(hollowed))
            best = min(best, solid, hollow, key=lambda minimum: minimum.cost)


def _on_grid(scene: Problem, minimum: Minimum) -> Minimum:
    chi = resized(minimum.chi, scene.physics.geometry.pixels)
    return minimum._replace(chi=scene.physics.project(chi))


def until_fitted(minima: Minima, starts: Iterable[Minimum]) -> Iterator[Minimum]:
    """The starts, up to one past that which fits: a false core can fit, and its twin comes next."""
    for count, start in enumerate(starts):
        fitted = bool(minima.found) and minima.fitted(CONFIRMED if count else math.inf)
        yield start
        if fitted:
            return
