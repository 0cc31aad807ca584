"""The memory that a training step needs, found before any is spent."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor

from isp import devices
from isp.data.checkpoints import OWN_CLASSES
from isp.data.shards import VOLUME_FIELDS
from isp.models import Network
from isp.physics.geometry import Geometry

WEIGHT_COPIES = 4  # the weights, their gradient, and the optimiser's two averages
VOLUME_COPIES = 6  # of (S, N, N) a scene, that a loss on volume fields holds at once


def require_room(
    geometry: Geometry,
    input: Mapping[str, Any],
    model: Mapping[str, Any],
    needs: Collection[str],
    batch_size: int,
    device: torch.device,
) -> None:
    """Refuse a network, or a batch through it, that cannot fit on the device."""
    with torch.device("meta"):  # shapes without values
        network = Network(geometry, input, model)
    count = sum(weight.numel() for weight in network.parameters())
    weights = WEIGHT_COPIES * 4 * count
    devices.fits(f"training a model of {count:,} weights", weights, device)

    volume = 8 * math.prod(geometry.data_shape[:-1]) * geometry.pixels**2
    scene = VOLUME_COPIES * volume if set(needs) & set(VOLUME_FIELDS) else 0
    if model["_target_"] in OWN_CLASSES and not network.takes_physics:  # others need values to run
        scene += _activations(network)
    devices.fits(
        f"training with a batch_size of {batch_size:,}", weights + batch_size * scene, device
    )


def _activations(network: Network) -> int:
    """The bytes that a scene's forward pass keeps for the backward one."""
    kept: dict[int, Tensor] = {}

    def keep(values: Tensor) -> Tensor:
        return kept.setdefault(id(values), values)

    side = -(-network.geometry.pixels // network.input.stride)
    images = torch.empty(1, network.input.channels(network.geometry), side, side, device="meta")
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda values: values):
        network.model.eval()(images)
    return sum(t.nbytes for t in kept.values() if not isinstance(t, torch.nn.Parameter))
