"""Starts of one material, on the support that the linear sampling method shows.

D. Colton and A. Kirsch, Inverse Problems 12, 383 (1996). Its indicator shows the support at any
contrast, whereas the first Born step can have the wrong sign, as in the middle of a void.
"""

import torch
from torch import Tensor

from isp.physics.arrays import abs2, divide, filled, rms
from isp.physics.operators import Operators
from isp.solvers.base import SOLVE_TOLERANCE, Problem

LEVELS = (0.2, 0.35, 0.5, 0.65)  # of the indicator's range
# Refractive indices over the background's, closer than the width of a minimum's basin.
INDICES = (0.15, 0.3, 0.45, 0.6, 0.8, 1.15, 1.3, 1.45, 1.6, 1.8, 2.0, 2.2, 2.45, 2.7, 3.0)
LOSS = 0.03  # Im eps_r / Re eps_r, which damps resonances too sharp for so coarse a scan
METAL = 30j  # a contrast that waves do not enter, and that a wrong dielectric image can imitate
REGULARISATION = 0.03  # Tikhonov's, as a share of the data's largest singular value
HOLLOW = 1.1  # a level set is also tried without its holes, if that enlarges it so much
MOST_CELLS = 1024  # in a start, which bounds the cost of the scan


def indicator(ops: Operators, e_sca_mea: Tensor) -> Tensor:
    """1 / ||g||, (N, N), where the sources' mixture g scatters as a point at that cell does.

    By reciprocity the receivers can be mixed instead, and both count.
    """
    left, strength, right = torch.linalg.svd(e_sca_mea, full_matrices=False)
    strength = divide(strength, strength[0])
    gain = (strength / (strength**2 + REGULARISATION**2))[:, None] ** 2
    power = strength.new_zeros(ops.geometry.pixels**2)
    for modes, point in ((left.mH, ops.e_inc), (right.conj(), ops.receiver_rows)):
        response = (gain * abs2(modes @ ops.flat(point))).view(-1, len(power))
        power += divide(response.sum(0), abs2(point).sum(0).flatten())
    image = divide(torch.ones_like(power), power.sqrt()).view(ops.e_inc.shape[1:])
    return image if ops.region is None else torch.where(ops.region, image, image[ops.region].min())


def uniform_starts(scene: Problem, e_sca_mea: Tensor) -> Tensor:
    """For each index, the level set of that field's indicator that fits the scene best.

    Returns (K, N, N), the best first.
    """
    physics = scene.physics
    image = indicator(*next(physics.ops.zip(e_sca_mea)))
    image = divide(image - image.min(), image.max() - image.min())
    floor = image.flatten().topk(min(MOST_CELLS, image.numel())).values[-1]
    sets = [image >= floor.clamp(min=level) for level in LEVELS]
    # The indicator of a large body can be hollow.
    solids = [solid for cells in sets if (solid := filled(cells)).sum() > HOLLOW * cells.sum()]
    supports = torch.stack(sets + [solid for solid in solids if solid.sum() <= 2 * MOST_CELLS])
    # An index far under that of vacuum would only repeat the start at that bound.
    indices = [n for n in INDICES if physics.geometry.eps_background.real * n**2 > 0.7]
    materials = torch.tensor([*(n**2 * (1 + LOSS * 1j) - 1 for n in indices), METAL]).to(scene.data)
    starts = physics.project(materials[:, None, None, None] * supports)
    data = physics.solve(starts, SOLVE_TOLERANCE, strict=False).data
    misfits, levels = rms(physics.misfit(data, scene.data)).nan_to_num(torch.inf).min(1)
    return torch.stack([starts[n, levels[n]] for n in misfits.argsort().tolist()])
