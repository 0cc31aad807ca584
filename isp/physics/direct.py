"""Direct solve of (1/chi - G_DOI) J = E_inc on the cells where chi is not zero."""

import torch
from torch import Tensor

from isp.physics import contrasts
from isp.physics.operators import Operators

PANEL = 64  # rows eliminated at a time


class DirectSolver:
    """Block LU factors of a batch of scenes.

    The matrix is complex symmetric, so L is read off U, which halves the work of a general LU.
    Pivoting stays inside each panel: a leading block is the scattering problem of a part of the
    object, which radiates and so is not singular. `StateEquation` checks the residual.
    """

    def __init__(self, ops: Operators, chi: Tensor) -> None:
        self.ops, pixels, parts = ops, chi.shape[-1], ops.components
        support = contrasts.mean_of(chi).flatten(1) != 0
        # Smaller supports are padded with cells of air, given a contrast below rounding.
        cells = (~support).to(torch.uint8).argsort(dim=1, stable=True)
        cells = cells[:, : int(support.sum(1).max())].repeat_interleave(parts, dim=1)
        count, self.occupied = cells.shape[1], support.gather(1, cells)
        part = torch.arange(count, device=cells.device) % parts  # a cell's components are adjacent
        self.points = cells + part * pixels**2
        inverse, coupling = contrasts.inverse(chi).flatten(1), None
        if contrasts.is_tensor(chi):
            coupling = inverse.gather(1, cells[:, ::2] + pixels**2)
            diagonal = inverse.gather(1, cells + 3 * part * pixels**2)
        else:
            diagonal = inverse.gather(1, cells)
        diagonal = torch.where(self.occupied, diagonal, torch.finfo(chi.dtype).eps ** -2)

        # G[a, b] is the kernel's entry at position[a] - position[b], from its centre.
        kernel, width = -ops.kernel.flatten(), ops.kernel.shape[-1]
        place = cells // pixels * width + cells % pixels
        position = (place - part * width**2).int()
        centred = (place + parts * part * width**2 + width**2 // 2).int()

        self.panels = [(start, min(start + PANEL, count)) for start in range(0, count, PANEL)]
        self.factors = lu = chi.new_empty(len(chi), count, count)
        for start, stop in self.panels:
            offsets = centred[:, start:stop, None] - position[:, None, start:]
            rows = kernel.index_select(0, offsets.flatten()).view(offsets.shape)
            rows.diagonal(dim1=1, dim2=2).add_(diagonal[:, start:stop])
            if coupling is not None:
                for side in (1, -1):
                    beside = rows[..., : stop - start].diagonal(side, 1, 2)
                    beside[:, ::2].add_(coupling[:, start // 2 : stop // 2])
            rows.baddbmm_(lu[:, start:stop, :start], lu[:, :start, start:], alpha=-1)
            pivot, rest = rows[..., : stop - start], rows[..., stop - start :]
            inverse = torch.linalg.inv_ex(pivot).inverse
            # Made symmetric, as any asymmetry would grow from panel to panel.
            inverse = torch.lerp(inverse, inverse.mT, 0.5, out=lu[:, start:stop, start:stop])
            lu[:, start:stop, stop:].baddbmm_(inverse, rest, beta=0)
            lu[:, stop:, start:stop] = rest.mT

    def __call__(self, incident: Tensor) -> Tensor:
        """J for the incident fields (B, S, N, N), in that shape."""
        vectors = self.ops.flat(incident)
        cells = self.points[:, None].expand(-1, vectors.shape[1], -1)
        x, lu = vectors.gather(2, cells).mT.contiguous(), self.factors
        for start, stop in self.panels:
            rest = x[:, start:stop].baddbmm_(lu[:, start:stop, :start], x[:, :start], alpha=-1)
            rest.copy_(lu[:, start:stop, start:stop].bmm(rest))
        for start, stop in reversed(self.panels[:-1]):
            x[:, start:stop].baddbmm_(lu[:, start:stop, stop:], x[:, stop:], alpha=-1)
        j = vectors.new_zeros(vectors.shape).scatter_(2, cells, x.mT * self.occupied[:, None])
        return j.view(incident.shape)
