"""The noise of magnitudes, from what a fit leaves of them.

Magnitudes have no part that is known beforehand to hold no signal, unless reciprocity gives one.
But about a fitted map, some mixtures of them hardly change with any cell. What the residual has of
those is noise, even if the map is wrong.
"""

from dataclasses import replace

import torch
from torch import Tensor

from isp.physics.arrays import divide
from isp.physics.jacobian import Block
from isp.physics.noise import MIN_REDUNDANCY
from isp.solvers.base import Problem

QUIET = 0.25  # share of the mixtures, those that the cells change least
MOST_PAIRS = 1000  # that are used, as the cost grows with their cube


def with_noise(scene: Problem, chi: Tensor) -> Problem:
    """One scene's problem, with an estimate wherever its magnitudes had none."""
    physics = scene.physics
    if not physics.geometry.phaseless or not scene.noise.isnan().any():
        return scene
    state = physics.solve(chi, scene.tolerance, strict=False)
    if not state.data.isfinite().all():
        return scene
    levels, blocks = [], physics.linearise(state).blocks
    for block, (ops, left) in zip(blocks, physics.ops.zip(scene.data - state.data), strict=True):
        phase = physics.detector.adjoint(torch.ones_like(left), block.field, ops)
        levels.append(_deviation(block, phase, left.real) * ops.mask.sum().sqrt())
    estimates = divide(torch.stack(levels), physics.norm(scene.data)).float()
    return replace(scene, noise=torch.where(scene.noise.isnan(), estimates, scene.noise))


def _deviation(block: Block, phase: Tensor, residual: Tensor) -> Tensor:
    """Of one measurement. The Jacobian's row (s, r) is Re conj(phase[s, r]) U_s V_r."""
    s, r = block.weights.nonzero()[:MOST_PAIRS].T
    if (quiet := int(QUIET * len(s))) < MIN_REDUNDANCY:
        return residual.new_full((), torch.nan)
    v = block.modes if block.basis is None else block.basis @ block.modes
    sources, receivers = (divide(f, f.abs().max()) for f in (block.u, v))
    gram = (sources @ sources.mH)[s][:, s] * (receivers @ receivers.mH)[r][:, r]
    gram = (phase[s, r].conj()[:, None] * gram * phase[s, r]).real
    mixtures = torch.linalg.eigh(gram).eigenvectors[:, :quiet]
    return (residual[s, r] @ mixtures).square().mean().sqrt()
