"""BIM, CSI and SOM beside eispy2d's, on a problem that it can pose: plane waves, no loss."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

import isp
from experiments.bench import peers
from experiments.bench.measure import SEED, Settings, digits, error, timed
from experiments.bench.report import Row

# eispy2d's choices, of which the best counts: Tikhonov's weight, none, and singular values kept.
CHOICES = {"bim": (0.001, 0.01, 0.1), "csi": (0,), "som": (10, 15)}
ITERATIONS = {"bim": 15, "csi": 400, "som": 400}
WAVELENGTH, SIZE, RADIUS, WAVES, RECEIVERS = 1.0, 2.0, 4.0, 16, 32
type Curve = list[tuple[float, float]]  # seconds, and the error by then


def classical(settings: Settings) -> Iterator[Row]:
    """Digits of eps_r 1.5 to 2, simulated with cells split 2 x 2, at 20 dB."""
    receivers, waves = isp.ring(RECEIVERS, RADIUS), np.arange(WAVES) * 360 / WAVES
    for pixels in settings.pick([16], [32], [32, 64]):
        geometry = isp.Geometry(WAVELENGTH, SIZE, pixels, receivers=receivers, plane_waves=waves)
        maps = digits(geometry, settings.pick(1, 2, 8), eps_r=(1.5, 2))
        data = isp.add_noise(geometry, isp.simulate(geometry, maps, 2).e_sca_mea, 20, SEED)
        shared = {"pixels": pixels, "size": SIZE, "wavelength": WAVELENGTH, "radius": RADIUS}
        shared |= {"cap": settings.cap(3)}
        cases = [
            shared | {"data": d, "method": m, "setting": choice, "iterations": ITERATIONS[m]}
            for m, d in product(CHOICES, data)
            for choice in CHOICES[m]
        ]
        check = shared | {"data": data[0], "chi": maps[0]}
        answers = iter(peers.ask(settings.peers, "run_eispy2d", [check, *cases]))
        same = isp.simulate(geometry.replace(kernel="richmond"), maps[0], 1).e_sca_mea
        if (gap := error(next(answers)["value"], same)) > 0.01:
            raise RuntimeError(f"eispy2d poses another problem: its fields differ by {gap:.1%}")
        for method, choices in CHOICES.items():
            races = []
            for chi, measured in zip(maps, data, strict=True):
                theirs = [
                    (seconds, error(image, chi.real))
                    for answer in [next(answers) for _ in choices]
                    for seconds, image in zip(answer["seconds"], answer["images"], strict=True)
                ]
                races.append(race(_curve(geometry, measured, chi, method), theirs))
            ours, other, goal, our_best, their_best = np.mean(races, axis=0).tolist()
            notes = f"to a relative error in Re chi of {goal:.3f}; least reached: {our_best:.3f}"
            notes += f", eispy2d {their_best:.3f} within {shared['cap']:g} s"
            notes += f"; simulated fields differ by {gap:.0e}"
            what = f"{method.upper()}, {pixels} cells a side, mean of {len(maps)}"
            yield Row(what, ours, other, notes, speedup=5)


def race(ours: Curve, theirs: Curve) -> tuple[float, ...]:
    """Both times to 2% over the least error that both reach, that goal, and each one's least."""
    least = [float(np.nanmin([value for _, value in curve])) for curve in (ours, theirs)]
    goal = 1.02 * max(least)
    times = [min(seconds for seconds, value in curve if value <= goal) for curve in (ours, theirs)]
    return *times, goal, *least


def _curve(geometry: isp.Geometry, data: Any, chi: NDArray, method: str) -> Curve:
    """Whole calls of `reconstruct`, with more and more iterations."""
    solve = partial(isp.reconstruct, geometry, data, method)
    solve(iterations=2)
    curve = []
    for iterations in np.unique(np.geomspace(1, ITERATIONS[method], 20).round().astype(int)):
        seconds, result = timed(partial(solve, iterations=int(iterations)), 0.03)
        curve.append((seconds, error(result.chi.real, chi.real)))
        if result.converged:
            break
    return curve
