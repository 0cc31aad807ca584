"""A model with its input and its geometry: measurements in, contrast out."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from isp.physics.geometry import Geometry
from isp.physics.operators import operators


class Network(nn.Module):
    """e_sca_mea (B, S, R) to chi (B, N, N), both complex64.

    `input` and `model` are plain dictionaries, a class's dotted name under "_target_" and its
    arguments, so that a checkpoint can describe the network without code. The model also
    receives the input's `channels` and `stride`.
    """

    def __init__(
        self, geometry: Geometry, input: Mapping[str, Any], model: Mapping[str, Any]
    ) -> None:
        super().__init__()
        if geometry.multifrequency:
            raise ValueError(
                f"a network works at one frequency, and the geometry has {geometry.frequencies} Hz"
            )
        self.geometry = geometry
        self.description = {"geometry": geometry.to_dict(), "input": input, "model": model}
        self.training_record: dict[str, Any] = {}  # plain values, such as the loss and the SNR
        self.input = _build(input)
        self.model = _build(model, channels=self.input.channels(geometry), stride=self.input.stride)
        self.model.to(memory_format=torch.channels_last)

    def forward(self, e_sca_mea: Tensor) -> Tensor:
        with torch.autocast(e_sca_mea.device.type, enabled=False):
            images = self.input(operators(self.geometry, e_sca_mea), e_sca_mea)
        chi = self.model(images.contiguous(memory_format=torch.channels_last)).float()
        if chi.shape[-1] != self.geometry.pixels:  # a grid that the input's stride does not divide
            chi = nn.functional.interpolate(chi, self.geometry.pixels, mode="bilinear")
        return torch.complex(chi[:, 0], chi[:, 1])


def _build(description: Mapping[str, Any], **more: Any) -> Any:
    arguments = dict(description)
    target = arguments.pop("_target_")
    try:
        return resolve_name(target)(**arguments, **more)
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"cannot build {target}: {error}") from error
