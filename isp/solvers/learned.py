"""A trained network as a solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from isp import checks
from isp.data.checkpoints import load_network
from isp.models import Network
from isp.physics.geometry import Geometry
from isp.physics.symmetry import symmetries
from isp.solvers.base import Solution

SHIPPED = Path(__file__).parent.parent / "weights" / "paper.safetensors"
IMAGES_AT_ONCE = 16


@cache
def shipped_network() -> Network:
    return load_network(SHIPPED)


@dataclass
class Learned:
    """The network's output.

    Args:
        checkpoint: default: the shipped weights, for `Geometry.paper()`.
        trust: dotted names of your own classes that the checkpoint may name.
        views: average over this many of the geometry's symmetric views. Default: all for the
            shipped weights, and 1 for a checkpoint.
    """

    checkpoint: str | Path | None = None
    trust: Sequence[str] = ()
    views: int | None = None

    def __post_init__(self) -> None:
        if self.checkpoint is None:
            self.network = shipped_network()
        else:
            self.network = load_network(self.checkpoint, checks.listed(self.trust))
        default = 8 if self.checkpoint is None else 1
        self._views = checks.integer("views", default if self.views is None else self.views, 1, 8)

    def require(self, geometry: Geometry) -> None:
        """Refuse a geometry other than the network's, whatever the sources' amplitude."""
        own = self.network.geometry
        if differences := own.differences(geometry.replace(amplitude=own.amplitude)):
            raise ValueError(
                f"{self.checkpoint or 'the shipped network'} was trained for another geometry; "
                f"it differs from this one in {', '.join(differences)}"
            )

    def predictions(
        self, geometry: Geometry, e_sca_mea: Tensor, chosen: Sequence[int] | None = None
    ) -> Tensor:
        """chi from each view, or from those `chosen`: (B, views, N, N)."""
        network = self.network.to(e_sca_mea.device)
        data = e_sca_mea * (network.geometry.amplitude / geometry.amplitude)
        views = symmetries(network.geometry)[: self._views]
        views = views if chosen is None else [views[index] for index in chosen]
        moved = torch.stack([view.measurements(data) for view in views], dim=1)
        chi = torch.cat([network(chunk) for chunk in moved.flatten(0, 1).split(IMAGES_AT_ONCE)])
        chi = chi.unflatten(0, moved.shape[:2])
        chi = torch.stack([view.restore(chi[:, n]) for n, view in enumerate(views)], dim=1)
        return chi * (data != 0).any(dim=(1, 2))[:, None, None, None]  # no field, no scatterer

    def __call__(self, geometry: Geometry, e_sca_mea: Tensor, snr: float | None) -> Solution:
        self.require(geometry)
        return Solution(self.predictions(geometry, e_sca_mea).mean(1))
