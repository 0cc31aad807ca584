"""Frequency hopping: W. C. Chew and J. H. Lin, IEEE Microwave Guided Wave Lett. 5, 439 (1995)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import Tensor

from isp.physics.material import WithMetal
from isp.solvers.base import Problem
from isp.solvers.levenberg_marquardt import Fit, LevenbergMarquardt, Settings

HOPS, STEPS_A_HOP = 4, 3
READY_TO_HOP = 0.1  # the misfit beyond the noise
PREDICTED = 0.35  # share of a new frequency's signal. A wrong turn of phase misses about all
# A dense sweep's last step starts near its minimum, and has only the noise to average out.
SWEEP, SWEEP_DAMPING = Settings(inner=60), 0.01


def hop(scene: Problem, fit: Fit, known: int, settings: Settings, steps: int) -> Fit:
    """Bring in the frequencies past the `known` lowest, a few at a time, and then fit them all.

    Once the image predicts the highest frequency, it is in the right basin, and the rest join.
    The last stage may then take the steps of those that it saved.
    """
    ahead = [count for count in hops(len(scene.physics.ops))[:-1] if count > known]
    while ahead and not _predicts(scene.highest().made_of(fit.material), fit.chi):
        band = scene.lowest(ahead.pop(0)).made_of(fit.material)
        descent = LevenbergMarquardt(settings, band, fit.chi, fit.history).run(STEPS_A_HOP)
        # Higher frequencies would lead an image astray that does not yet fit these.
        for _ in range(steps):
            if descent.unexplained > READY_TO_HOP:
                descent.run(1)
        fit = descent.fit
    whole, steps = scene.made_of(fit.material), steps + STEPS_A_HOP * len(ahead)
    return LevenbergMarquardt(settings, whole, fit.chi, fit.history).run(steps).fit


def _predicts(scene: Problem, chi: Tensor) -> bool:
    predicted = scene.physics.solve(chi, scene.tolerance, strict=False).data
    left = scene.unexplained(scene.physics.misfit(predicted, scene.data))
    return left < PREDICTED * scene.unexplained(scene.noise.new_ones(1))  # what no object leaves


def by_few_frequencies(solve: Callable[..., Fit], scene: Problem, *arguments: Any) -> Fit:
    """Solve a dense sweep at a few of its frequencies, and then take one step with all of them."""
    fit = solve(band := scene.at(scene.sample), *arguments)
    if band is scene:
        return fit
    settings = replace(SWEEP, lossy=bool(fit.chi.imag.any()))
    descent = LevenbergMarquardt(
        settings, scene.made_of(fit.material), fit.chi, fit.history, SWEEP_DAMPING
    )
    if fit.history and not isinstance(fit.material, WithMetal):  # whose surface has its own steps
        descent.run(1)
    return descent.fit._replace(converged=fit.converged, findings=fit.findings)


def hops(frequencies: int) -> list[int]:
    """How many of the lowest each stage takes."""
    return sorted({-(-frequencies * part // HOPS) for part in range(1, HOPS + 1)})
