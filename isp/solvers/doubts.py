"""Reasons not to trust a reconstruction, from the map and the data alone."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from isp.physics.geometry import Geometry

MAX_UNEXPLAINED = 0.3  # of the data, beyond noise; calibration alone leaves up to about 0.2
MIN_CELLS = 2.5  # a wavelength, inside the object
CAUSES = (
    "Causes are a metal target, a domain too small, a wrong time convention or calibration, "
    "and a contrast too high for this method"
)


def doubts_about(geometry: Geometry, chi: Tensor, misfit: float, noise: float) -> list[str]:
    """For one map (N, N); `misfit` and `noise` are shares of the data's norm."""
    found = []
    unexplained = max(misfit**2 - (1.1 * noise) ** 2, 0) ** 0.5
    if unexplained > MAX_UNEXPLAINED:
        found.append(
            f"the image does not explain the data: its misfit is {misfit:.0%}, and the noise about "
            f"{noise:.0%}. {CAUSES}"
        )
    strong = chi.abs() > chi.abs().max() / 3
    if not strong.any():
        return found
    eps_r = geometry.background * (1 + chi[strong])
    if eps_r.imag.sum() > (eps_r.real + geometry.background.imag).sum():
        found.append("the target conducts like metal: its outline may be right, but not its values")
    company = avg_pool2d(strong[None].float(), 3, 1, 1)[0, strong].mean()
    if company < 0.5 and MAX_UNEXPLAINED / 3 < unexplained <= MAX_UNEXPLAINED:
        found.append(
            f"the image rests on scattered cells, and its misfit is {misfit:.0%}. {CAUSES}"
        )
    inner = strong[1:-1, 1:-1].sum()
    if strong.sum() - inner > len(chi) / 4:
        found.append("the target reaches the edge of the domain, which may be too small")
    index = float((1 + chi[strong]).abs().median().clamp(min=1).sqrt())
    cells = 2 * torch.pi / abs(geometry.wavenumber) / geometry.cell_size / index
    if cells < MIN_CELLS:
        found.append(f"the grid has only {cells:.1f} cells a wavelength in the target: add pixels")
    return found
