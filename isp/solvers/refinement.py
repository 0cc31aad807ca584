"""From a search's best start to the answer: the whole grid, every frequency, and its material."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from isp.physics.material import Dispersion, Material
from isp.solvers import measures, metal, outliers
from isp.solvers.base import Findings, Problem
from isp.solvers.dispersion import SPREAD, as_dispersive
from isp.solvers.hopping import STEPS_A_HOP, by_few_frequencies, hop, hops
from isp.solvers.levenberg_marquardt import Fit, LevenbergMarquardt, Settings
from isp.solvers.search import MOST_MODEL_ERROR, TRIAL, TRIAL_STEPS, Minima, Starts, is_weak

BEYOND_HELP = 0.4  # of the data, beyond the noise, from which a long refinement would be wasted
STRONG_EFFORT = 2.5  # times the inner iterations, as resonances make the steps ill-conditioned
PRECISE = 0.015  # a misfit, at any frequency, under which a few long steps find more detail
LONG_STEPS, LONG_EFFORT = 3, 10  # their count, and their inner iterations over the usual ones
AS_GOOD = 1.02  # times the misfit without metal
LOSSY = 0.05  # Im eps_r over its size, from which an object may disperse
COLLAPSED = 0.7  # metal or dispersion is confirmed if it leaves this share of the misfit
WILDEST = 2 * SPREAD  # of a material's coefficients. Errors of calibration take larger ones


def polished(scene: Problem, fit: Fit, settings: Settings) -> Fit:
    """Sharpen the edges of an image of precise data.

    Such data leave the prior weak, so it moves an edge very slowly. FISTA's progress grows as the
    square of its iterations, so a few long steps do what many short ones would.
    """
    if not fit.chi.any() or fit.misfit.min() > PRECISE:
        return fit
    long = replace(settings, inner=LONG_EFFORT * settings.inner, tolerance=settings.tolerance / 2)
    scene, damping = scene.made_of(fit.material), 1e-5  # it is at its minimum already
    descent = LevenbergMarquardt(long, scene, fit.chi, fit.history, damping).run(LONG_STEPS)
    return descent.fit._replace(converged=fit.converged or descent.converged)


@dataclass(frozen=True)
class Search:
    """Solves one scene: explore `families`, refine the best, and again without any outliers."""

    families: Sequence[Starts]
    settings: Settings
    steps: int
    hopping: bool = True

    def __call__(self, scene: Problem) -> Fit:
        solve = partial(by_few_frequencies, self.solve) if self.hopping else self.solve
        return outliers.screened(scene, solve)

    def solve(self, scene: Problem, wary: bool = False) -> Fit:
        """If `wary` and outliers show, the answer is a rough one, to be judged by and redone."""
        fit = self._solve(as_dispersive(scene), wary)
        if type(fit.material) is not Material or not fit.history:
            return fit
        return self._with_dispersion(scene, fit) or fit

    def _with_metal(self, scene: Problem, minima: Minima) -> Fit | None:
        """No dielectric is so lossy as one that imitates metal, so metal need only fit as well."""
        best, lowest, fits = minima.best.first, scene.lowest(1), []
        # The first start shows metal most plainly, as others imitate it by resonances.
        for lossy in {id(fit): fit for fit in (minima.found[0].first, best)}.values():
            start = lossy._replace(chi=measures.resized(lossy.chi, scene.physics.geometry.pixels))
            if (cells := metal.suspects(lowest, start)).any():
                start = metal.with_metal(start, cells)
                fits.append(metal.reshaped(lowest, start, minima.settings, minima.steps))
        fits = [fit for fit in fits if metal.remains(fit)]
        fit = min(fits, key=lambda fit: float(fit.misfit), default=None)
        if fit is None or lowest.unexplained(fit.misfit) > MOST_MODEL_ERROR:
            return None
        if (gain := float(fit.misfit / best.misfit)) > AS_GOOD:
            return None
        for count in hops(frequencies := len(scene.physics.ops)):
            steps = self.steps if count == frequencies else STEPS_A_HOP
            fit = metal.reshaped(scene.lowest(count), fit, self.settings, steps)
        return fit._replace(findings=Findings(int(gain < COLLAPSED), None))

    def _with_dispersion(self, scene: Problem, fit: Fit) -> Fit | None:
        """Of an object in a fixed background. By Kramers and Kronig, it must be lossy."""
        geometry = scene.physics.geometry
        eps_r = geometry.eps_background * (1 + fit.chi) * (fit.chi != 0)
        lossy = eps_r.imag.norm() > LOSSY * eps_r.norm()
        if len(fit.misfit) == 1 or scene.explains(fit.misfit) or not lossy:
            return None
        scene = scene.made_of(Dispersion.none(geometry))
        descent = LevenbergMarquardt(self.settings, scene, fit.chi, fit.history)
        if descent.run(STEPS_A_HOP).unexplained > COLLAPSED * scene.unexplained(fit.misfit):
            return None
        law = descent.run(self.steps).scene.physics.material
        assert isinstance(law, Dispersion)
        natural = abs(law.coefficients).max() < WILDEST
        return descent.fit._replace(findings=fit.findings) if natural else None

    def _solve(self, scene: Problem, wary: bool) -> Fit:
        pixels = scene.physics.geometry.pixels
        if not self.hopping:
            start = measures.resized(scene.start(), pixels)
            return LevenbergMarquardt(self.settings, scene, start).run(self.steps).fit
        trial = replace(self.settings, inner=min(self.settings.inner, TRIAL.inner))
        trial = replace(trial, tolerance=max(trial.tolerance, TRIAL.tolerance))
        minima = Minima(scene, trial, min(self.steps, TRIAL_STEPS)).explore(self.families, wary)
        fit = minima.best.fit
        if wary and minima.spoilt:
            chi = measures.resized(fit.chi, pixels)
            return LevenbergMarquardt(trial, scene.made_of(fit.material), chi).fit
        if conductor := self._with_metal(scene, minima):
            return conductor
        top = max(minima.geometry.frequencies)
        known = sum(frequency <= top for frequency in scene.physics.geometry.frequencies)
        if minima.scene.unexplained(fit.misfit) > MOST_MODEL_ERROR:  # then hop again, with care
            fit, known = minima.best.first, 0
        fit = fit._replace(chi=measures.resized(fit.chi, pixels))
        settings, steps = self.settings, self.steps
        if minima.lowest.unexplained(minima.best.first.misfit) > BEYOND_HELP:
            settings, steps = trial, min(steps, STEPS_A_HOP)
        elif not is_weak(fit.chi, scene):
            settings = replace(settings, inner=round(STRONG_EFFORT * settings.inner))
        fit = hop(scene, fit, known, settings, steps)
        return polished(scene, fit, self.settings)._replace(findings=minima.findings())
