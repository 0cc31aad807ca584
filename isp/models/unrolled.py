"""A few steps of contrast source inversion, with a network in place of the contrast's update."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from isp import checks
from isp.models.inputs import as_channels, ridged, source_contrasts
from isp.models.residual import ResidualUNet
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators, derived, operators
from isp.physics.physics import Physics
from isp.physics.subspace import signal_subspace

CUT = 0.1  # modes that radiate under this share of the strongest are lost in the noise
FLOOR = 0.01  # of the largest |chi|^2: where the guess is empty, a little current may still flow
RIDGE = 0.01  # the noise's share of the data's power, at 20 dB


class Unrolled(nn.Module):
    """Each step takes a guess chi, at first empty, through the two scattering equations:

    1. the data equation: J = argmin ||G_mea J - E_sca_mea||^2 + lambda ||J / chi||^2, the current
       that explains the data from where the guess has matter;
    2. the state equation: E_tot = E_inc + G_DOI J, so each source says that chi is J / E_tot;
    3. a `ResidualUNet` reads those images and the guess, and adds its correction.

    Gradients pass through all steps, as in the model-based deep learning of Aggarwal, Mani and
    Jacob, IEEE Trans. Medical Imaging 38, 394 (2019).

    Args:
        steps: each has its own weights.
        widths: of each step's network.
        coarsening: the operators and networks work on cells this many times as wide.
    """

    def __init__(
        self,
        geometry: Geometry,
        steps: int = 3,
        widths: Sequence[int] = (32, 40, 48),
        coarsening: int = 2,
    ) -> None:
        super().__init__()
        self.coarsening = checks.integer("coarsening", coarsening, 1, 8)
        channels = 2 * (geometry.data_shape[-2] * len(geometry.wavelengths) + coarsening**2)
        self.steps = nn.ModuleList(
            ResidualUNet(channels, coarsening, widths)
            for _ in range(checks.integer("steps", steps, 1, 32))
        )

    def forward(self, e_sca_mea: Tensor, physics: Physics) -> Tensor:
        """Re and Im of chi, (B, 2, N, N), with N rounded up to a multiple of `coarsening`."""
        side = -(-physics.geometry.pixels // self.coarsening)
        data = e_sca_mea / physics.geometry.amplitude
        chi = data.real.new_zeros(len(data), 2, side * self.coarsening, side * self.coarsening)
        for step in self.steps:
            guess = nn.functional.pixel_unshuffle(chi, self.coarsening)
            with torch.autocast(data.device.type, enabled=False):
                matter = guess.square().sum(1).flatten(1)
                matter = matter + FLOOR * matter.amax(1, keepdim=True) + 1e-6
                images = []
                for fine, measured in physics.ops.zip(data):
                    ops = _coarse(fine, side)
                    j = weighted_current(ops, measured, matter)
                    images.append(source_contrasts(j, ops.g_doi(j).add_(ops.e_inc)))
            chi = chi + step(torch.cat([as_channels(images), guess], dim=1)).float()
        return chi


def weighted_current(ops: Operators, e_sca_mea: Tensor, weight: Tensor) -> Tensor:
    """J (B, S, n, n) of least sum |J|^2 / weight that gives the data; `weight` is (B, n * n).

    With Q the currents that radiate and c their share of J_det, J = W Q (Q^H W Q + lambda)^-1 c.
    """
    subspace = signal_subspace(ops, CUT)
    weighted = subspace.currents * weight[:, None]
    gram = (weighted @ subspace.currents.mH).mT
    target = subspace.coordinates(e_sca_mea)
    if ops.geometry.mask.all():  # then one matrix serves every source
        gram = subspace.projector[0] @ gram @ subspace.projector[0]
        solution = torch.linalg.solve(ridged(gram, RIDGE), target.mT).mT
    else:
        gram = subspace.projector @ gram[:, None] @ subspace.projector
        solution = torch.linalg.solve(ridged(gram, RIDGE), target[..., None])[..., 0]
    return (solution @ weighted).unflatten(-1, ops.e_inc.shape[1:])


@derived
def _coarse(ops: Operators, side: int) -> Operators:
    return operators(ops.geometry.replace(pixels=side, amplitude=1), ops.e_inc)
