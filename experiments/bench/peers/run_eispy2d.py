"""eispy2d's iterates of Re chi and the time of each or, given `chi`, its measurements."""

import time
from typing import Any

import numpy as np
from eispy2d.core.configuration import Configuration
from eispy2d.core.inputdata import InputData
from eispy2d.discretization.richmond import Richmond
from eispy2d.solvers.forward.mom_cg_fft import MoM_CG_FFT
from eispy2d.solvers.inverse import bim, csi, regularization, som
from joblib import parallel_config

from experiments.bench.peers import Case, serve


class Watched(Richmond):
    """Keeps the contrast that a solver draws in each iteration."""

    def contrast_image(self, coefficients: Any, resolution: Any) -> Any:
        self.latest = super().contrast_image(coefficients, resolution)
        return self.latest


class Recorder:
    """A stopping criterion. Its clock starts after the solver's first guess and its SVD."""

    def __init__(self, grid: Watched, iterations: int, cap: float) -> None:
        self.grid, self.iterations, self.cap = grid, iterations, cap
        self.seconds: list[float] = []
        self.images: list[Any] = []

    def stop(self, evaluations: int, iteration: int, cost: float) -> bool:
        if iteration == 0:
            self.started = time.perf_counter()
            return False
        self.seconds.append(time.perf_counter() - self.started)
        self.images.append(self.grid.latest.real.copy())
        return iteration >= self.iterations or self.seconds[-1] > self.cap


def solver(method: str, setting: float, recorder: Recorder) -> Any:
    if method == "csi":
        return csi.ContrastSourceInversion(recorder)
    if method == "som":
        return som.SubspaceBasedOptimizationMethod(recorder, cutoff_index=int(setting))
    # Solved source by source, its conjugate gradients need far fewer steps.
    forward = MoM_CG_FFT(tolerance=1e-2, parallelization=True)
    return bim.BornIterativeMethod(forward, regularization.Tikhonov(float(setting)), recorder)


def answer(case: Case) -> Case:
    sources, receivers = case["data"].shape
    shape = (case["pixels"],) * 2
    set_up = Configuration(
        "bench",
        receivers,
        sources,
        case["radius"],
        wavelength=case["wavelength"],
        image_size=[case["size"]] * 2,
        wavelength_unit=False,
        perfect_dielectric=True,
    )
    if "chi" in case:
        scene = InputData("bench", set_up, rel_permittivity=1 + case["chi"].real)
        MoM_CG_FFT(tolerance=1e-4, parallelization=True).solve(scene)
        return {"value": scene.scattered_field.T.conj()}
    grid = Watched(set_up, shape, state=False)
    field = np.ascontiguousarray(case["data"].T.conj(), complex)  # [receiver, source], exp(+iwt)
    problem = InputData("bench", set_up, shape, field, indicators=[])
    for iterations in (2, case["iterations"]):  # the first run compiles
        recorder = Recorder(grid, iterations, np.inf if iterations == 2 else case["cap"])
        solver(case["method"], case["setting"], recorder).solve(problem, grid, print_info=False)
    return {"seconds": recorder.seconds, "images": recorder.images}


if __name__ == "__main__":
    with parallel_config(backend="sequential"):  # its sources are too small to share out
        serve(answer)
