"""`simulate` and its gradient beside deepinv's Scattering, in complex64."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import isp
from experiments.bench import peers
from experiments.bench.measure import Settings, digits, error, timed, watched
from experiments.bench.report import Row
from isp.scenes import disk_coverage

TOLERANCE = 1e-4
PEER_TOLERANCE = 3e-4  # looser than ours, and than its default
LADDER = (3e-2, 1e-2, 3e-3, 1e-3, 3e-4, TOLERANCE)
CONTRASTS = {"low": 1.3, "high": 4 + 0.1j}  # eps_r
SOURCES = {64: 12, 128: 6, 256: 3}  # of the 36, on which a quick run times deepinv
FULL_SPEEDUP = 8
FLOOR = 1e-6  # contrast added to every cell, so that no solver can skip one


@dataclass
class Problem:
    """A scene, and the share of its sources that deepinv solves for."""

    settings: Settings
    geometry: isp.Geometry
    chi: NDArray

    @property
    def step(self) -> int:
        return self.settings.pick(12, 36 // SOURCES.get(self.geometry.pixels, 36), 1)

    @property
    def subset(self) -> isp.Geometry:
        assert self.geometry.sources is not None
        return self.geometry.replace(sources=self.geometry.sources[:: self.step])

    def case(self, needed: float, **more: Any) -> peers.Case:
        """The cap lets deepinv show that it takes more than `needed` seconds on all sources."""
        # Its BiCGStab converges only on weak scatterers, and its LSQR is slower than its CG.
        likely = ["CG", "BiCGStab"] if np.abs(self.chi).max() < 0.5 else ["CG"]
        return {
            "chi": self.chi,
            "size": self.geometry.size,
            "wavelength": self.geometry.wavelength,
            "sources": self.subset.sources,
            "receivers": self.geometry.receivers,
            "threads": torch.get_num_threads(),
            "solvers": self.settings.pick(likely, likely, ["CG", "BiCGStab", "lsqr"]),
            "tolerances": [PEER_TOLERANCE],
            "cap": self.settings.cap(max(4, 1.5 * needed / self.step)),
        } | more

    def row(
        self, what: str, ours: float, answers: Sequence[peers.Case], notes: str, speedup: float
    ) -> Row:
        other = self.step * float(np.mean([answer["seconds"] for answer in answers]))
        used = sorted({answer["setting"] for answer in answers if "value" in answer})
        stopped = sum("value" not in answer for answer in answers)
        used += [f"stopped on {stopped} of {len(answers)}"] * bool(stopped)
        used += [f"timed on {36 // self.step} of 36 sources and scaled"] * (self.step > 1)
        notes += f"; deepinv: {', '.join(used)}"
        return Row(what, ours, other, notes, speedup=speedup, capped=bool(stopped))


def digit(settings: Settings) -> Iterator[Row]:
    """Digit scenes on the grid as given. deepinv solves one at a time, its faster way."""
    geometry = settings.geometry
    maps = digits(geometry, settings.pick(2, 8, 64))
    problems = [Problem(settings, geometry, chi) for chi in maps]
    solve = partial(isp.simulate, geometry, oversample=1)
    solve(maps)
    batched, fields = timed(partial(solve, maps), 1)
    single = [timed(partial(solve, chi), 0.2)[0] for chi in maps]
    cases = [p.case(300 * seconds) for p, seconds in zip(problems, single, strict=True)]
    answers = peers.ask(settings.peers, "run_deepinv", cases)

    first = problems[0]
    exact = isp.simulate(first.subset, maps, oversample=4).e_sca_mea
    pairs = zip(fields.e_sca_mea[:, :: first.step], answers, exact, strict=True)
    errors = [(error(ours, e), error(a["value"], e)) for ours, a, e in pairs if "value" in a]
    notes = f"median error against cells split 4 x 4: {_medians(errors)}"
    count = len(maps)
    yield first.row(f"a digit, in a batch of {count}", batched / count, answers, notes, 300)
    yield first.row(f"a digit alone, mean of {count}", float(np.mean(single)), answers, notes, 300)


def full(settings: Settings) -> Iterator[Row]:
    """Scenes with no empty cell. Each side takes its loosest tolerance that meets one goal.

    The goal is 1.1 times our error against the exact series at the tightest tolerance.
    """
    results, cases = [], []
    sizes = [16] if settings.scale == "tiny" else [64, 128, 256]
    for name, problem, exact in _disks(settings, sizes):
        solve = partial(isp.simulate, problem.geometry, oversample=1)
        solve(np.zeros_like(problem.chi))
        rows = slice(None, None, problem.step)
        with watched() as usage:
            tight = solve(problem.chi, tolerance=TOLERANCE).e_sca_mea
        goal = 1.1 * error(tight[rows], exact[rows])
        ladder = [tolerance for tolerance in LADDER if tolerance <= max(goal, TOLERANCE)]
        for tolerance in ladder:
            seconds, fields = timed(partial(solve, problem.chi, tolerance=tolerance))
            if (ours := error(fields.e_sca_mea[rows], exact[rows])) <= goal:
                break
        results.append((name, problem, seconds, ours, usage.memory))
        cases.append(
            problem.case(FULL_SPEEDUP * seconds, tolerances=ladder, exact=exact[rows], goal=goal)
        )
    answers = peers.ask(settings.peers, "run_deepinv", cases)
    for (name, problem, seconds, ours, _), case, a in zip(results, cases, answers, strict=True):
        theirs = f"{error(a['value'], case['exact']):.2%}" if "value" in a else "none"
        notes = f"error against the exact series: {ours:.2%}, deepinv {theirs}"
        yield problem.row(name, seconds, [a], notes, FULL_SPEEDUP)
    for name, *_, memory in results:
        yield Row(f"{name}: peak memory", memory, None, "of the whole process", "B", most=8e9)


def gradient(settings: Settings) -> Iterator[Row]:
    """The gradient in chi, on every cell, of the misfit to the data of 0.9 chi."""
    geometry = settings.geometry
    maps = digits(geometry, settings.pick(1, 4, 32))
    groups = [(f"digits, mean of {len(maps)}", [Problem(settings, geometry, c) for c in maps], 20)]
    disks = _disks(settings, settings.pick([16], [64, 128], [64, 128, 256]))
    groups += [(name, [problem], 2) for name, problem, _ in disks]
    cases, results = [], []
    for _, problems, speedup in groups:
        for p in problems:
            data = isp.simulate(p.geometry, 0.9 * p.chi, 1, tolerance=1e-2).e_sca_mea
            seconds, _ = timed(partial(misfit_gradient, p.geometry, p.chi, data), 0.3)
            cases.append(p.case(speedup * seconds, data=data[:: p.step]))
            results.append((seconds, misfit_gradient(p.subset, p.chi, data[:: p.step])))
    answers = peers.ask(settings.peers, "run_deepinv", cases)

    checks = zip(results, cases, answers, strict=True)
    for name, problems, speedup in groups:
        own = [next(checks) for _ in problems]
        gaps = [error(a["value"], ours) for (_, ours), _, a in own if "value" in a]
        notes = f"the two gradients differ by {np.median(gaps):.1%}" if gaps else "not compared"
        if problems[0].geometry == geometry:  # finer grids cost too much in complex128
            (_, ours), case, _ = own[0]
            slip = slope_error(problems[0].subset, case["chi"], case["data"], ours)
            notes += f"; ours is within {slip:.0e} of a central difference"
        seconds = float(np.mean([seconds for (seconds, _), *_ in own]))
        yield problems[0].row(name, seconds, [a for *_, a in own], notes, speedup)


def misfit_gradient(geometry: isp.Geometry, chi: NDArray, data: Any) -> NDArray:
    leaf = torch.tensor(chi, requires_grad=True)
    fields: Any = isp.simulate(geometry, leaf, 1, tolerance=TOLERANCE).e_sca_mea
    misfit = (fields - torch.tensor(data)).abs().square().sum()
    return torch.autograd.grad(misfit, leaf)[0].numpy()


def slope_error(geometry: isp.Geometry, chi: NDArray, data: NDArray, gradient: NDArray) -> float:
    """The relative error of the derivative along chi that `gradient` gives."""
    step = 1e-5
    pair = np.multiply.outer([1 + step, 1 - step], chi.astype(complex))
    above, below = (np.abs(isp.simulate(geometry, pair, 1).e_sca_mea - data) ** 2).sum((1, 2))
    return error(np.vdot(gradient, chi).real, (above - below) / (2 * step))


def _disks(settings: Settings, sizes: Sequence[int]) -> Iterator[tuple[str, Problem, NDArray]]:
    """An off-centre disk almost as wide as the domain, with its exact measurements."""
    for pixels in sizes:
        geometry = settings.geometry.replace(pixels=pixels)
        radius, centre = 0.48 * geometry.size, (0.011 * geometry.size, -0.006 * geometry.size)
        for name, eps_r in CONTRASTS.items():
            chi = disk_coverage(geometry, radius, centre) * (eps_r - 1) + FLOOR
            problem = Problem(settings, geometry, chi.astype(np.complex64))
            exact = isp.disk_series(geometry, radius, eps_r, centre)
            yield f"full, {pixels} cells a side, {name} contrast", problem, exact


def _medians(errors: Sequence[tuple[float, float]]) -> str:
    if not errors:
        return "not compared"
    ours, theirs = np.median(errors, axis=0)
    return f"{ours:.1%}, deepinv {theirs:.1%}"
