"""A whole network, built from its description."""

import inspect
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor, nn

from isp.models.corrector import Corrector
from isp.models.residual import ResidualUNet
from isp.models.unet import UNet
from isp.models.unrolled import Unrolled
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics


class Network(nn.Module):
    """A model with its input and its geometry: measurements in, contrast out.

    It maps e_sca_mea (B, [F,] S, R) to chi (B, N, N), both complex64.

    `input` and `model` are plain dictionaries, a class's dotted name under "_target_" and its
    arguments, so that a checkpoint can describe the network without code. A model's constructor
    also receives those of `channels`, `stride` and `geometry` that it takes.

    Attributes:
        takes_physics: whether the model is called as `model(e_sca_mea, physics)`, as it is if its
            `forward` has a parameter `physics`. Any other model gets the input's images.
    """

    def __init__(
        self, geometry: Geometry, input: Mapping[str, Any], model: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.geometry = geometry
        self.description = {"geometry": geometry.to_dict(), "input": input, "model": model}
        self.training_record: dict[str, Any] = {}  # plain values, such as the loss and the SNR
        self.input = _build(input)
        channels, stride = self.input.channels(geometry), self.input.stride
        self.model = _build(model, channels=channels, stride=stride, geometry=geometry)
        # Channels last is faster, but another's model may call `view`, which it breaks.
        own = isinstance(self.model, UNet | ResidualUNet | Unrolled | Corrector)
        self.layout = torch.channels_last if own else torch.contiguous_format
        self.model.to(memory_format=self.layout)
        self.takes_physics = "physics" in inspect.signature(self.model.forward).parameters

    def forward(self, e_sca_mea: Tensor, physics: Physics | None = None) -> Tensor:
        physics = Physics(physics or self.geometry, e_sca_mea)
        if self.takes_physics:
            return self._contrast(self.model(e_sca_mea, physics=physics))
        with torch.autocast(e_sca_mea.device.type, enabled=False):
            images = self.input(physics.field(e_sca_mea), physics)
        return self._contrast(self.model(images.contiguous(memory_format=self.layout)))

    def compile_model(self) -> None:
        if isinstance(self.model, Corrector):
            self.model.net.compile(mode="reduce-overhead")
        else:  # a CUDA graph would overwrite the tables that the physics makes and keeps as it runs
            self.model.compile(mode="default" if self.takes_physics else "reduce-overhead")

    def _contrast(self, output: Tensor) -> Tensor:
        pixels = self.geometry.pixels
        if output.is_complex() and output.shape[1:] == (pixels, pixels):
            return output
        if output.is_complex() or output.ndim != 4 or output.shape[1] != 2:
            raise ValueError(
                f"a model must return Re and Im of chi as (B, 2, {pixels}, {pixels}), or complex "
                f"chi as (B, {pixels}, {pixels}); got {output.dtype} {tuple(output.shape)}"
            )
        chi = output.float()
        if chi.shape[-1] != pixels:  # a grid that the input's stride does not divide
            chi = nn.functional.interpolate(chi, pixels, mode="bilinear")
        return torch.complex(chi[:, 0], chi[:, 1])


def _build(description: Mapping[str, Any], **offered: Any) -> Any:
    arguments = dict(description)
    target = arguments.pop("_target_")
    try:
        constructor = resolve_name(target)
        names = set(inspect.signature(constructor).parameters)
        if inspect.getfullargspec(constructor).varkw:
            names |= {"channels", "stride"}
        return constructor(**{k: v for k, v in offered.items() if k in names} | arguments)
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"cannot build {target}: {error}") from error
