"""deepinv's measurements of a scene, or, given `data`, the gradient of ||A(chi) - data||^2."""

import math
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import torch
from numpy.linalg import norm
from torch import Tensor

from experiments.bench.peers import Case, serve

try:
    from deepinv.physics import Scattering
except RuntimeError:
    # Beside a CPU build of torch, PyPI's torchvision lacks its operators. Scattering uses none.
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    from deepinv.physics import Scattering

DTYPE = torch.complex64
GAIN = 1e4  # the solvers' guards against breakdown are absolute, and stall them on small fields


class CellCentred(Scattering):
    """Places the points L/N apart, as its Green's operator assumes, with y ascending."""

    def get_img_grid(self, device: Any, dtype: torch.dtype) -> tuple[Tensor, ...]:
        steps = (torch.arange(self.img_width) + 0.5) / self.img_width - 0.5
        y, x = torch.meshgrid([steps * self.box_length] * 2, indexing="ij")
        return x.flatten().to(dtype), y.flatten().to(dtype)


@dataclass
class Options:
    """In place of SolverConfig, which passes on fields that CG and BiCGStab reject."""

    solver: str
    tol: float
    max_iter: int = 10**6
    parallel_dim: tuple[int, int] = (0, 1)  # each source takes its own steps
    gamma: float | None = None

    @classmethod
    def of(cls, solver: str, tolerance: float) -> "Options":
        """CG answers rightly only with a ridge, here a vanishing one.

        It then tests the normal equations' residual, which must be 100 times less for like error.
        """
        return (
            cls(solver, tolerance / 100, gamma=1e12) if solver == "CG" else cls(solver, tolerance)
        )


@lru_cache(maxsize=1)
def build(pixels: int, size: float, wavelength: float, sources: tuple, receivers: tuple) -> Any:
    antennas = (torch.tensor(xy).view(-1, 2).T / size for xy in (receivers, sources))
    physics = CellCentred(pixels, *antennas, 2 * math.pi * size / wavelength, dtype=DTYPE)
    physics.incident_field *= GAIN
    return physics


def compute(physics: Any, chi: Tensor, data: Any) -> Tensor:
    if data is None:
        return physics.A(chi)[0] / GAIN
    chi = chi.clone().requires_grad_()
    # A large misfit also outweighs the first guess of its adjoint solve, which is on another scale.
    misfit = (physics.A(chi)[0] - GAIN * torch.tensor(data)).abs().square().sum() * GAIN
    return torch.autograd.grad(misfit, chi)[0][0, 0] / GAIN**3


def attempt(physics: Any, case: Case, options: Options, cap: float) -> Case:
    chi, data = torch.tensor(case["chi"], dtype=DTYPE)[None, None], case.get("data")
    physics.solver.solver_config = replace(options, max_iter=2)
    compute(physics, chi, data)
    physics.solver.solver_config = options
    signal.setitimer(signal.ITIMER_REAL, cap)
    try:
        started = time.perf_counter()
        value = compute(physics, chi, data).numpy()
        seconds = time.perf_counter() - started
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return {"seconds": seconds, "value": value, "setting": f"{options.solver} {options.tol:g}"}


def answer(case: Case) -> Case:
    """From the fastest of `solvers`. With none done in `cap` seconds, there is no `value`.

    Each takes the first of `tolerances` that brings it within `goal` of `exact`, or the last.
    """
    torch.set_num_threads(case["threads"])
    antennas = (tuple(case[name].ravel().tolist()) for name in ("sources", "receivers"))
    physics = build(len(case["chi"]), case["size"], case["wavelength"], *antennas)
    best, exact = {"seconds": case["cap"]}, case.get("exact")
    for solver in case["solvers"].tolist():
        with suppress(TimeoutError):
            for tolerance in case["tolerances"].tolist():
                found = attempt(physics, case, Options.of(solver, tolerance), best["seconds"])
                if exact is None or norm(found["value"] - exact) <= case["goal"] * norm(exact):
                    break
            best = found
    return best


def _expire(*_: Any) -> None:
    raise TimeoutError


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, _expire)
    serve(answer)
