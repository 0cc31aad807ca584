"""A prior for maps that are piecewise constant and mostly background.

Maps here are real, (N, N, C): Re chi, and Im chi if the target may be lossy.
"""

from collections.abc import Callable

import torch
from torch import Tensor

FAINT = 0.1  # share of the peak. Weaker cells are drawn to the background, and stronger ones hardly


def differences(x: Tensor) -> Tensor:
    """Forward differences (2, N, N, ...) along y and x; zero past the edge."""
    steps = x.new_zeros(2, *x.shape)
    torch.sub(x[1:], x[:-1], out=steps[0, :-1])
    torch.sub(x[:, 1:], x[:, :-1], out=steps[1, :, :-1])
    return steps


def differences_adjoint(steps: Tensor) -> Tensor:
    """For steps that are zero past the edge, as `differences` makes them."""
    x = torch.add(*steps).neg_()
    x[1:].add_(steps[0, :-1])
    x[:, 1:].add_(steps[1, :, :-1])
    return x


class TotalVariation:
    """The sum over cells of edges |grad x| + cells |x|, reweighted about the map `around`.

    Total variation is that of Rudin, Osher and Fatemi, Physica D 60, 259 (1992). The weight of
    each term t falls as 1 / (1 + t / scale). That is the tangent of a logarithmic penalty, under
    which sharp edges and strong objects lose no contrast: Candes, Wakin and Boyd, J. Fourier
    Analysis and Applications 14, 877 (2008). The scales are shares of the map's peak: `FAINT` for
    the cells, and `reweighting` for the edges, whose weights an infinite one leaves alone.
    """

    def __init__(self, around: Tensor, edges: float, cells: float, reweighting: float) -> None:
        peak = float(around.abs().max()) or 1.0
        self.edges = edges / (1 + torch.hypot(*differences(around)) / (reweighting * peak))
        self.cells = cells / (1 + around.abs() / (FAINT * peak))

    def __call__(self, x: Tensor) -> Tensor:
        return (self.edges * torch.hypot(*differences(x)) + self.cells * x.abs()).sum()

    def proximal(
        self, step: Tensor, dual: Tensor, project: Callable[[Tensor], Tensor]
    ) -> Callable[[Tensor], Tensor]:
        """The map z -> argmin_x prior(x) + sum (x - z)^2 / (2 step), within a set.

        Each call makes one ascent step on `dual` (2, N, N, C), in place. Inside an iteration
        whose z changes slowly, that is enough.

        Args:
            project: onto the set, in place.
        """
        nearby = torch.nn.functional.max_pool2d(step.movedim(-1, 0), 3, 1, 1).movedim(0, -1)
        ascent, shrink = (1 / (6 * nearby + 1e-30)).contiguous(), step * self.cells
        lower, (along_y, along_x) = -shrink, dual
        x, divergence = torch.empty_like(step), -differences_adjoint(dual)
        # Views are made once, as an iteration is so small that each costs as much as a sum.
        axes = [
            (along_y[:-1], ascent[:-1], x[:-1], x[1:], divergence[1:]),
            (along_x[:, :-1], ascent[:, :-1], x[:, :-1], x[:, 1:], divergence[:, 1:]),
        ]

        def primal(z: Tensor, out: Tensor | None = None) -> Tensor:
            out = torch.addcmul(z, step, divergence, out=out)
            return project(out.sub_(out.clamp(lower, shrink)))

        def apply(z: Tensor) -> Tensor:
            primal(z, x)
            for part, rate, here, ahead, _ in axes:
                part.addcmul_(rate, ahead - here)
            dual.div_(torch.hypot(along_y, along_x).div_(self.edges).clamp_(min=1))
            torch.add(along_y, along_x, out=divergence)
            for part, *_, divergence_ahead in axes:
                divergence_ahead.sub_(part)
            return primal(z)

        return apply
