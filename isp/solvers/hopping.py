"""Frequency hopping: W. C. Chew and J. H. Lin, IEEE Microwave Guided Wave Lett. 5, 439 (1995)."""

from isp.solvers.base import Problem
from isp.solvers.levenberg_marquardt import Fit, LevenbergMarquardt, Settings

HOPS, STEPS_A_HOP = 4, 3
READY_TO_HOP = 0.1  # the misfit beyond the noise


def hop(scene: Problem, fit: Fit, known: int, settings: Settings, steps: int) -> Fit:
    """Bring in the frequencies past the `known` lowest, a few at a time, and then fit them all."""
    frequencies = len(scene.physics.ops)
    for count in (n for n in hops(frequencies) if n > known or n == frequencies):
        band = scene.lowest(count).made_of(fit.material)
        descent = LevenbergMarquardt(settings, band, fit.chi, fit.history)
        descent.run(steps if count == frequencies else STEPS_A_HOP)
        # Higher frequencies would lead an image astray that does not yet fit these.
        for _ in range(steps if count < frequencies else 0):
            if descent.unexplained > READY_TO_HOP:
                descent.run(1)
        fit = descent.fit
    return fit


def hops(frequencies: int) -> list[int]:
    """How many of the lowest each stage takes."""
    return sorted({-(-frequencies * part // HOPS) for part in range(1, HOPS + 1)})
