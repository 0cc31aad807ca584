"""A trained network as a solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import torch
from torch import Tensor

from isp import checks
from isp.data.checkpoints import load_network
from isp.models import Network
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.physics.symmetry import symmetries
from isp.solvers.base import Problem, Solution
from isp.solvers.correction import corrected, for_any_rig, require_suited

SHIPPED = Path(__file__).parent.parent / "weights" / "paper.safetensors"
ALL_VIEWS = 8
IMAGES_AT_ONCE = 16
FEW_PAIRS = 1 / 30  # of all


@cache
def shipped_network() -> Network:
    return load_network(SHIPPED)


def mismatch(own: Geometry, given: Geometry) -> list[str]:
    """How a geometry differs from a network's own, whatever the sources' amplitude.

    Self terms may be missing where they are so few that the network takes their lack for noise.
    """
    given = given.replace(amplitude=own.amplitude)
    if own.data_shape == given.data_shape and own.self_terms.mean() < FEW_PAIRS:
        given = given.replace(mask=given.mask | (own.mask & own.self_terms))
    return own.differences(given)


@dataclass(frozen=True)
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
        checks.integer("views", self.view_count, 1, ALL_VIEWS)
        self.network  # noqa: B018, as a bad file should fail now

    @cached_property
    def network(self) -> Network:
        if self.checkpoint is None:
            return shipped_network()
        return load_network(self.checkpoint, checks.listed(self.trust))

    @property
    def view_count(self) -> int:
        default = ALL_VIEWS if self.checkpoint is None else 1
        return default if self.views is None else self.views

    def require(self, geometry: Geometry) -> None:
        """Refuse a geometry that the network was not trained for."""
        if for_any_rig(self.network):
            require_suited(self.checkpoint, self.network, geometry)
        elif differences := mismatch(self.network.geometry, geometry):
            raise ValueError(
                f"{self.checkpoint or 'the shipped network'} was trained for another geometry; "
                f"it differs from this one in {', '.join(differences)}"
            )

    def predictions(self, physics: Physics, e_sca_mea: Tensor) -> Tensor:
        """chi from each view: (B, views, N, N)."""
        network = self.network.to(e_sca_mea.device)
        data = e_sca_mea * (network.geometry.amplitude / physics.geometry.amplitude)
        views = symmetries(network.geometry)[: self.view_count]
        moved = torch.stack([view.measurements(data) for view in views], dim=1)
        chi = torch.cat([network(chunk) for chunk in moved.flatten(0, 1).split(IMAGES_AT_ONCE)])
        chi = chi.unflatten(0, moved.shape[:2])
        chi = torch.stack([view.restore(chi[:, n]) for n, view in enumerate(views)], dim=1)
        return chi * (data != 0).flatten(1).any(1).view(-1, 1, 1, 1)  # no field, no scatterer

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        physics = Physics(physics, e_sca_mea)
        self.require(physics.geometry)
        if for_any_rig(self.network) and mismatch(self.network.geometry, physics.geometry):
            scenes = Problem.of(physics, e_sca_mea, snr).scenes()
            return Solution(torch.stack([corrected(self.network, scene) for scene in scenes]))
        return Solution(self.predictions(physics, e_sca_mea).mean(1))
