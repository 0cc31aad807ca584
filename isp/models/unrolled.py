"""A few steps of contrast source inversion, with a network in place of the contrast's update."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from isp import checks
from isp.models.inputs import as_channels, require_tm, ridged
from isp.models.unet import UNet
from isp.physics.arrays import total_intensity
from isp.physics.geometry import Geometry
from isp.physics.operators import Operators, derived, operators
from isp.physics.physics import Physics
from isp.physics.subspace import signal_subspace

CUT = 0.1  # modes that radiate under this share of the strongest are lost in the noise
FLOOR = 0.01  # of the largest |chi|^2: where the guess is empty, a little current may still flow
EMPTY = 1e-6  # a contrast that counts as none
MEANS = 4  # images from `source_means`
RIDGE = 0.01  # the noise's share of the data's power, at 20 dB


class Unrolled(nn.Module):
    """Each step takes a guess chi, at first empty, through the two scattering equations:

    1. the data equation: J = argmin ||G_mea J - E_sca_mea||^2 + lambda ||J / chi||^2, the current
       that explains the data from where the guess has matter;
    2. the state equation: E_tot = E_inc + G_DOI J, so that chi should be J / E_tot;
    3. a `UNet` reads that and other means over the sources, and adds its correction to the guess.

    Gradients pass through all steps, as in the model-based deep learning of Aggarwal, Mani and
    Jacob, IEEE Trans. Medical Imaging 38, 394 (2019). The weights suit any number of antennas.

    Args:
        steps: each has its own weights.
        widths: of each step's network.
        coarsening: the operators and networks work on cells this many times as wide.
    """

    def __init__(
        self,
        geometry: Geometry,
        steps: int = 3,
        widths: Sequence[int] = (24, 32, 48),
        coarsening: int = 2,
    ) -> None:
        super().__init__()
        require_tm("model=unrolled", geometry)
        self.coarsening = checks.integer("coarsening", coarsening, 1, 8)
        channels = 2 * (MEANS * len(geometry.wavelengths) + coarsening**2)
        steps = checks.integer("steps", steps, 1, 32)
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for _ in range(steps))
        self.steps = nn.ModuleList(UNet(channels, coarsening, widths) for _ in range(steps))

    def start_as_identity(self) -> None:
        for step in self.steps:
            step.start_as_identity()  # type: ignore[operator]

    def forward(self, e_sca_mea: Tensor, physics: Physics) -> Tensor:
        """Re and Im of chi, (B, 2, N, N), with N rounded up to a multiple of `coarsening`."""
        side = -(-physics.geometry.pixels // self.coarsening)
        data = e_sca_mea / physics.geometry.amplitude
        chi = data.real.new_zeros(len(data), 2, side * self.coarsening, side * self.coarsening)
        for norm, step in zip(self.norms, self.steps, strict=True):
            guess = nn.functional.pixel_unshuffle(chi, self.coarsening)
            with torch.autocast(data.device.type, enabled=False):
                matter = guess.square().sum(1).flatten(1)
                matter = matter + FLOOR * matter.amax(1, keepdim=True) + EMPTY
                coarse = [(_coarse(ops, side), part) for ops, part in physics.ops.zip(data)]
                means = [source_means(o, weighted_current(o, part, matter)) for o, part in coarse]
            images = torch.cat([as_channels(means), guess], dim=1)
            chi = chi + step(norm(images.contiguous(memory_format=torch.channels_last))).float()
        return chi


def source_means(ops: Operators, j: Tensor) -> Tensor:
    """What currents (B, S, n, n) say of each cell, as complex images (B, `MEANS`, n, n).

    They are J / E_tot, J / E_inc and E_tot / E_inc, each by least squares over the sources; and
    the sizes of J and of E_tot, which show a strong object and its shadow whatever the phases.
    """
    e_inc, e_tot = ops.e_inc, ops.g_doi(j).add_(ops.e_inc)
    incident, total, current = (total_intensity(field, -3) for field in (e_inc, e_tot, j))
    sizes = torch.complex((current / incident + EMPTY**2).sqrt(), (total / incident).log())
    reference = e_inc.conj_physical() / incident
    ratios = (j * e_tot.conj()).sum(1) / total, (j * reference).sum(1), (e_tot * reference).sum(1)
    return torch.stack([*ratios, sizes], dim=1)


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
