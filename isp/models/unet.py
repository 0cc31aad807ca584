"""The paper's U-Net, after Wei and Chen."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from isp import checks


def checked_widths(widths: Sequence[int]) -> list[int]:
    widths = [checks.integer("widths", width, 1, 4096) for width in checks.listed(widths)]
    checks.integer("the number of widths", len(widths), 1, 8)
    return widths


def pad_for_pooling(images: Tensor, poolings: int) -> Tensor:
    """Add zeros at the far edges, up to a side that every pooling halves."""
    extra = -images.shape[-1] % 2**poolings
    return nn.functional.pad(images, (0, extra, 0, extra)) if extra else images


def _normalised(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(True))


def _stage(channels: int, width: int, depth: int) -> nn.Sequential:
    sizes = pairwise([channels] + [width] * depth)
    return nn.Sequential(
        *(_normalised(nn.Conv2d(a, b, 3, padding=1, bias=False)) for a, b in sizes)
    )


class UNet(nn.Module):
    """Images (B, C, n, n) to Re and Im of chi, (B, 2, n stride, n stride).

    A two-channel input at full resolution is an estimate of chi, and is added to the output.

    Args:
        channels, stride: those of the network's input.
        widths: channels at each level, with a 2 x 2 max pooling between levels.
        depth: 3 x 3 convolutions at each level, on each path.
    """

    def __init__(
        self, channels: int, stride: int, widths: Sequence[int] = (64, 128, 256), depth: int = 2
    ) -> None:
        super().__init__()
        widths, depth = checked_widths(widths), checks.integer("depth", depth, 1, 16)
        self.down = nn.ModuleList(_stage(a, b, depth) for a, b in pairwise([channels, *widths]))
        self.up = nn.ModuleList(
            _normalised(nn.ConvTranspose2d(a, b, 3, 2, 1, output_padding=1, bias=False))
            for a, b in pairwise(widths[::-1])
        )
        self.merge = nn.ModuleList(_stage(2 * width, width, depth) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2 * stride**2, 1)
        self.stride = stride

    def start_as_identity(self) -> None:
        """Zero the last layer, so that the output is the input's estimate of chi, or else zero."""
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> Tensor:
        x, skips = self.down[0](pad_for_pooling(images, len(self.up))), []
        for stage in list(self.down)[1:]:
            skips.append(x)
            x = stage(nn.functional.max_pool2d(x, 2))
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        side = images.shape[-1]
        chi = nn.functional.pixel_shuffle(self.head(x)[..., :side, :side], self.stride)
        return chi + images if chi.shape == images.shape else chi
