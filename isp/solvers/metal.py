"""Recognising metal, and fitting its shape.

A fit with permittivities alone imitates a conductor by a very lossy part, and never
closely. Such a part is replaced by metal, whose surface Gauss-Newton then moves: the unknown of a
cell beside it is its share of metal. After each step the surface is made one cell thin again, as in
the narrow-band level sets of Adalsteinsson and Sethian, J. Computational Physics 118, 269 (1995).
"""

from dataclasses import replace

import torch
from scipy.ndimage import label, mean
from torch import Tensor

from isp.physics.arrays import blurred, divide, filled, rms
from isp.physics.material import SOLID, WithMetal
from isp.physics.physics import Physics
from isp.solvers.base import Problem
from isp.solvers.levenberg_marquardt import STALLED, Fit, LevenbergMarquardt, Settings
from isp.solvers.measures import dilated

LOSSY = 1.0  # Im chi from which a cell may stand for metal
DOMINANT = 0.6  # as does its part, if the loss there is at least this share of Re eps_r
WIDTH, SLOPE = 0.6, 0.55  # cells of smoothing, and the steepest slope that it leaves of a step
HAZE = 0.5  # the largest share of metal, under which there is none
BISECTIONS = 12


def suspects(scene: Problem, fit: Fit) -> Tensor:
    """The cells (N, N) of a fit at the lowest frequency that may stand for metal."""
    geometry = scene.physics.geometry
    background, chi = geometry.eps_background, fit.chi.numpy(force=True)
    eps_r = background * (1 + chi) / abs(background)
    loss = eps_r.imag - background.imag / abs(background)
    parts, count = label(loss > max(LOSSY, loss.max() / 3))
    cells = parts > 0
    if count:
        cells &= mean(loss - DOMINANT * eps_r.real, parts, range(count + 1))[parts] > 0
    serves = geometry.polarisation == "TM" and scene.physics.knowledge.highest.real == torch.inf
    return filled(torch.from_numpy(cells & serves).to(fit.chi.device))


def with_metal(fit: Fit, cells: Tensor) -> Fit:
    """A start: that fit, with those cells of metal."""
    assert fit.material is not None
    chi = torch.where(cells, SOLID * 1j, fit.chi * (dilated(cells, 2) == 0))
    return fit._replace(chi=chi, material=WithMetal(cells, fit.material))


def remains(fit: Fit) -> bool:
    """Whether the data kept the metal. That of a lossy dielectric thins out to a haze."""
    assert isinstance(fit.material, WithMetal)
    return bool(fit.material.share(fit.chi).max() > HAZE)


def reshaped(scene: Problem, fit: Fit, settings: Settings, steps: int) -> Fit:
    """Up to so many steps, each from a thin surface, until two in turn gain little."""
    misfits = [torch.inf] * 2
    for _ in range(steps):
        fit = _thin(scene, fit, settings).run(1).fit
        misfits.append(float(rms(fit.misfit)))
        if settled := misfits[-1] > (1 - STALLED * settings.tolerance) * misfits[-3]:
            break
    return _thin(scene, fit, settings).fit._replace(converged=settled)


def _thin(scene: Problem, fit: Fit, settings: Settings) -> LevenbergMarquardt:
    """A descent in which the cells at the surface may gain or lose metal, and no others."""
    assert isinstance(fit.material, WithMetal)
    share = _sharpened(fit.material.share(fit.chi))
    zone, core = dilated(share > 0) > 0, dilated(share < 1) == 0
    rest = fit.material.rest(fit.chi)
    chi = torch.where(zone, torch.complex(rest.real * (share < 1), SOLID * share), rest)
    knowledge = scene.physics.knowledge
    known = torch.full_like(chi, torch.nan) if knowledge.known is None else knowledge.known.to(chi)
    knowledge = replace(knowledge, known=torch.where(core, chi, known))
    physics = Physics(scene.physics, None, replace(fit.material, zone=zone), knowledge=knowledge)
    scene = replace(scene, physics=physics)
    return LevenbergMarquardt(settings, scene, chi, fit.history, damping=0.01)


def _sharpened(share: Tensor) -> Tensor:
    """The same amount of metal, with a surface one cell thick and no holes."""
    share = share.maximum((dilated(~filled(share > 0.9)) == 0).float())
    level, amount = blurred(share, WIDTH), float(share.sum())
    level = divide(level, SLOPE * level.max())
    offset = 1.0
    for n in range(BISECTIONS):
        offset += (1 if (level - offset).clamp(0, 1).sum() > amount else -1) / 2 ** (n + 1)
    return (level - offset).clamp(0, 1)
