"""Every rule on whether to believe data or a reconstruction. None sees the truth."""

from collections.abc import Iterator
from functools import partial
from statistics import median_low

import numpy as np
import torch
from scipy.ndimage import label
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from isp.physics.arrays import rms
from isp.physics.geometry import Geometry
from isp.physics.noise import beyond_noise
from isp.solvers import measures
from isp.solvers.base import Findings, Problem
from isp.solvers.faults import COLLAPSE, POOR_FIT, Faults, with_gains
from isp.solvers.search import MAX_CONFIRMED, is_weak, second_opinion
from isp.solvers.starts import LARGE, TRAINING_FREE
from isp.solvers.uncertainty import Linearised

# Misfits beyond the noise. Calibration alone leaves up to about 0.25 of real data.
MAX_UNEXPLAINED = 0.3
MAX_AT_ONE_FREQUENCY = 0.8
MAX_NOISE = 0.6  # an estimate above this, 2.5 dB, more often shows a wrong set-up
# On generated arcs, every wrong image passed the first share, or the second with ripples.
UNSEEN, RIPPLED = {False: 0.8, True: 0.7}, 7.0
FEW_ANTENNAS, WIDE_BAND = 5, 1.25  # and the ratio of frequencies that makes up for so few
ROD_SIZE = {True: 0.85, False: 1.3}  # k a, under which a good fit or a poor one hides a quadrupole
RESONANT = 1.4  # radians of delay, from which so small an object scatters about all that it can
PILED = 1.3  # times the object's typical contrast
MAX_LEFT_OUT = 1 / 3
MIN_CONTRAST = 1e-3
MIN_CELLS = 2.5  # a wavelength, inside the object
MIN_DATA = 1e-15  # of the amplitude; the squares of weaker data leave single precision


def require_plausible(problem: Problem) -> None:
    """Refuse data on a scale that no fit can reach."""
    physics = problem.physics
    sizes = physics.norm(problem.data)
    if (weakest := float(torch.where(sizes > 0, sizes, 1).min())) < MIN_DATA:
        raise ValueError(
            f"the measurements are only {weakest:.1g} of the amplitude, too weak for "
            "single precision: check the amplitude, and the background's loss"
        )
    if (missing := (sizes == 0) & (sizes > 0).any(-1, keepdim=True)).any():
        frequency = physics.geometry.frequencies[int(missing.nonzero()[0, -1])]
        raise ValueError(
            f"the measurements at {frequency / 1e9:.3g} GHz are all zero: leave that frequency out"
        )
    for ops, data in physics.ops.zip(problem.data):
        # A passive object returns at most the incident wave in each of its 2 k a + 1 harmonics.
        geometry, k = ops.geometry, abs(ops.geometry.wavenumber)
        outgoing = 4 * ops.receivers.basis.abs().max() / (k * geometry.cell_size) ** 2
        limit = ops.e_inc.abs().max() * outgoing * (2**0.5 * k * geometry.size + 3)
        typical = data[:, ops.mask].abs().quantile(0.7, dim=1)  # which no few outliers move
        if (excess := float(typical.max() / limit)) > 1:
            raise ValueError(
                f"the measurements are {excess:.3g} times stronger than any object in this domain "
                "can scatter: calibrate them, or give the geometry its sources' amplitude"
            )


def doubts(
    scene: Problem, chi: Tensor, misfit: Tensor, findings: Findings | None, left_out: float
) -> list[str]:
    """The reasons not to trust one scene's map (N, N), each with its likeliest cause and remedy.

    Args:
        scene: without its outliers, which were the share `left_out` of the measurements.
        misfit: (F,), as the result states it.
        findings: of the solver's own search. Without any, a search is made here if need be.
    """
    reasons = []
    if left_out > (MAX_LEFT_OUT if scene.data.any() else 0):
        reasons.append(
            f"{left_out:.0%} of the measurements are outliers: check the antennas, and give the "
            "geometry a mask if some pairs were not measured"
        )
    if not scene.data.any():
        return reasons
    fit = Linearised(scene, chi)
    whole, scene = scene, fit.scene
    if not fit.misfit.isfinite().all():
        return ["the image's contrast is too high to simulate on this grid: check the calibration"]
    figures = _in_figures(whole, misfit)
    searched, failed = findings is not None, hopeless(whole, misfit)
    poor = list(_about_the_fit(scene, fit, figures, searched, failed))
    reasons += poor or _about_single_frequencies(whole, misfit)
    if scene.snr is None and median_low(scene.noise.nan_to_num().tolist()) > MAX_NOISE:
        reasons.append(
            "much of the data cannot come from any object in the domain: check the antennas' order "
            "and calibration, and that the domain holds every object. If it is noise, give snr"
        )
    reasons += [*_about_the_map(scene, chi, fit.misfit), *_about_the_coverage(scene, fit)]
    return reasons or list(_about_other_minima(scene, fit, figures, findings))


def hopeless(scene: Problem, misfit: Tensor) -> bool:
    """Whether the stated misfit (F,) alone makes for `doubts`, whose cause takes long to find."""
    sample = scene.sample
    return bool(scene.data.any()) and _excess(misfit[sample], scene.noise[sample]) > MAX_UNEXPLAINED


def _excess(misfit: Tensor, noise: Tensor) -> float:
    """Over the noise, at the median frequency, as calibration often fails at the ends of a band."""
    return median_low(beyond_noise(misfit, 1.1 * noise).tolist())


def doubts_of_change(scene: Problem, misfit: Tensor) -> list[str]:
    """The same for a change, whose reference has a verdict of its own."""
    if scene.unexplained(misfit) > MAX_UNEXPLAINED + float(rms(scene.noise.nan_to_num())) / 4:
        return [
            f"the change does not explain the scans' difference: {_in_figures(scene, misfit)}. The "
            "rig may have drifted, or the object moved: image each scan by itself"
        ]
    return []


def _about_the_fit(
    scene: Problem, fit: Linearised, left: str, searched: bool, failed: bool
) -> Iterator[str]:
    excess = _excess(fit.misfit, scene.noise)
    poor = excess > POOR_FIT
    # A large, strong object takes long to try in the other polarisation.
    quick = measures.least_side(scene.physics.geometry) <= LARGE or (
        poor and is_weak(fit.chi, scene)
    )
    faults = Faults(scene, fit.chi)
    fault = faults.other_polarisation() if quick else None
    fault = fault or (faults.diagnosis() if poor else None)
    cause = partial(_other_cause, scene, fit, searched)
    if failed or excess > MAX_UNEXPLAINED:
        yield f"the image does not explain the data: {left}. {fault or cause()}"
    elif fault:
        yield f"the set-up is at fault: {left}. {fault}"
    elif excess > 2 * POOR_FIT and _scattered(fit.chi):
        yield f"the image rests on scattered cells: {left}. {cause()}"


def _about_single_frequencies(scene: Problem, misfit: Tensor) -> Iterator[str]:
    """One may be far off, or most of those that a sweep's sample passes over."""
    excess = beyond_noise(misfit, 1.1 * scene.noise)
    passed_over = excess.quantile(0.5) > excess[scene.sample].quantile(0.5) + 2 * POOR_FIT
    if excess.max() > MAX_AT_ONE_FREQUENCY or passed_over:
        frequency = scene.physics.geometry.frequencies[int(excess.argmax())]
        yield (
            f"the image does not explain the data at {frequency / 1e9:.3g} GHz: check that "
            "frequency's calibration, or leave it out"
        )


def _other_cause(scene: Problem, fit: Linearised, searched: bool) -> str:
    """Of a poor fit that no test accounts for."""
    if not searched:
        return 'The likeliest cause is a contrast too high for this solver: use method="auto"'
    if scene.unexplained(with_gains(scene, fit.state.data)) < COLLAPSE * scene.unexplained(
        fit.misfit
    ):
        return "A gain on each antenna explains most of that: calibrate the antennas"
    if scene.physics.free is not None or not scene.physics.knowledge.only_passive:
        return (
            "Check that the region holds every object, and that the known map and bounds are right"
        )
    if _on_the_edge(fit.chi):
        return "The likeliest cause is an object outside the domain: give a larger size"
    if _conducts(fit.chi, scene.physics.geometry):
        return "The likeliest cause is metal, which only auto and gauss_newton fit, and only in TM"
    return (
        "The likeliest cause is a contrast too high: add a lower frequency. Otherwise check the "
        "antennas' positions, the background and the calibration"
    )


def _about_the_map(scene: Problem, chi: Tensor, misfit: Tensor) -> Iterator[str]:
    geometry, strong = scene.physics.geometry, _strong(chi)
    if not strong.any():
        return
    if (peak := float(chi.abs().max())) < MIN_CONTRAST:
        yield f"the contrast is only {peak:.1g}: check the calibration and the sources' amplitude"
    if _conducts(chi, geometry) and not scene.physics.material.metal(chi).any():
        yield "the target is nearly as lossy as metal: its outline may be right, but not its values"
    # What lies just outside the domain piles up on its border, and can fit the data so.
    piled = _border(chi).max() > PILED * chi[strong].abs().median()
    if scene.physics.free is not None:  # the user's word, which an object may well fill
        if scene.unexplained(misfit) > MAX_CONFIRMED and (strong & _rim(scene.physics.free)).any():
            yield "the target reaches the edge of the region and fits poorly: widen the region"
    elif _on_the_edge(chi) > (len(chi) / 4 if scene.explains(misfit) and not piled else 1):
        yield "the target reaches the edge of the domain, and may go on past it: give a larger size"
    index = float((1 + chi[strong]).abs().median().clamp(min=1).sqrt())
    if (cells := geometry.cells_per_wavelength / index) < MIN_CELLS:
        yield f"the grid has only {cells:.1f} cells a wavelength in the target: add pixels"


def _about_the_coverage(scene: Problem, fit: Linearised) -> Iterator[str]:
    geometry = scene.physics.geometry
    rippled = measures.roughness(fit.chi, geometry) > RIPPLED
    # No wave enters metal, so there only the antennas count.
    if (unseen := fit.unseen(transparent=bool(fit.metal.any()))) > UNSEEN[rippled]:
        if fit.unseen(transparent=True) > unseen / 2:
            yield (
                f"the antennas' coverage does not determine the image: the data miss {unseen:.0%} "
                "of a solid body there. Add antennas around the object, or lower frequencies"
            )
        else:
            yield (
                "the waves hardly enter the object, as with metal: its outline may be right, but "
                "not its inside. If it is no conductor, add lower frequencies"
            )
    elif (fewest := _fewest_antennas(geometry)) < FEW_ANTENNAS and not _wide_band(geometry):
        yield (
            f"the antennas' coverage does not determine the image: a shape takes more than "
            f"{fewest} sending or receiving. Add antennas, or frequencies"
        )
    explained = scene.unexplained(fit.misfit) < POOR_FIT
    if not (explained and _wide_band(geometry)) and _has_resonant_rod(fit.chi, geometry, explained):
        yield (
            "an object is too small for the data to fix its permittivity, which may be far "
            "higher: a resonant rod scatters alike. Add frequencies well apart"
        ) + ". Such rods also stand in for an object past the domain's edge" * (not explained)


def _fewest_antennas(geometry: Geometry) -> int:
    return min(len(set(indices)) for indices in np.nonzero(geometry.mask)[-2:])


def _wide_band(geometry: Geometry) -> bool:
    return max(geometry.frequencies) > WIDE_BAND * min(geometry.frequencies)


def _has_resonant_rod(chi: Tensor, geometry: Geometry, explained: bool) -> bool:
    """Whether a main part is so small that it scatters only as a monopole and two dipoles.

    Those are two numbers, which many pairs of a radius and a permittivity give.
    """
    parts, count = label(_strong(chi).numpy(force=True))
    for number in range(1, count + 1):
        part = chi * torch.from_numpy(parts == number).to(chi.device)
        radius = geometry.cell_size * (int(part.count_nonzero()) / np.pi) ** 0.5
        small = abs(geometry.wavenumber) * radius < ROD_SIZE[explained]
        if small and part.norm() > chi.norm() / 2 and measures.delay(part, geometry) > RESONANT:
            return True
    return False


def _about_other_minima(
    scene: Problem, fit: Linearised, figures: str, own: Findings | None
) -> Iterator[str]:
    weak = is_weak(fit.chi, scene)
    if weak and scene.explains(fit.misfit) and own is None:
        return
    findings = own or second_opinion(scene, fit.chi, TRAINING_FREE)
    if findings.rival is not None:
        eps_r = scene.physics.geometry.eps_background * (1 + findings.rival)
        yield (
            f"another image, with eps_r from {float(eps_r.real.min()):.3g} to "
            f"{float(eps_r.real.max()):.3g}, fits the data as well or better: use "
            'method="auto" if you did not, and otherwise add frequencies or antennas'
        )
    elif not weak:
        # The grid's error grows with frequency, and gains are the rig's, so neither counts.
        misfit = with_gains(scene, fit.state.data)
        best = int(beyond_noise(misfit, scene.noise).argmin())
        alone, left = scene.at([best]), misfit[best, None]
        confirmed = findings.confirmations > 0 and alone.unexplained(left) < MAX_CONFIRMED
        if not (alone.explains(left) or confirmed):
            yield (
                "an object this strong has wrong images that fit nearly as well, and "
                f"{figures}: add a lower frequency"
            )


def _in_figures(scene: Problem, misfit: Tensor) -> str:
    noise = scene.noise.square().nanmean().sqrt()
    about = "unknown (give snr)" if noise.isnan() else f"about {float(noise):.0%}"
    return f"its misfit is {float(rms(misfit)):.1%}, and the noise {about}"


def _strong(chi: Tensor) -> Tensor:
    return chi.abs() > chi.abs().max() / 3


def _on_the_edge(chi: Tensor) -> int:
    """The count of strong cells on the domain's border."""
    return int(_border(_strong(chi)).sum())


def _rim(cells: Tensor) -> Tensor:
    """Those of some cells (N, N) that touch the others, or the square's border."""
    outside = pad(~cells, (1, 1, 1, 1), value=True)
    return cells & (measures.dilated(outside)[1:-1, 1:-1] > 0)


def _border(image: Tensor) -> Tensor:
    """The sizes of the outermost cells."""
    return torch.cat([image[0], image[-1], image[1:-1, 0], image[1:-1, -1]]).to(torch.cfloat).abs()


def _scattered(chi: Tensor) -> bool:
    """Whether most neighbours of the strong cells are weak."""
    strong = _strong(chi)
    return bool(avg_pool2d(strong[None].float(), 3, 1, 1)[0, strong].mean() < 0.5)


def _conducts(chi: Tensor, geometry: Geometry) -> bool:
    eps_r = geometry.eps_background * (1 + chi[_strong(chi)])
    return bool(eps_r.imag.sum() > (eps_r.real + geometry.eps_background.imag).sum())
