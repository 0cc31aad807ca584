"""A deeper U-Net of residual blocks, which works at the resolution of its input."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from torch import Tensor, nn

from isp import checks
from isp.models.unet import checked_widths, pad_for_pooling


class _Block(nn.Module):
    """x + conv(relu(conv(norm(x)))), which starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(width)
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(self.norm(x)).relu_())


class _GatedBlock(nn.Module):
    """Mixes channels through products of pairs, from which intensities and phase gaps follow."""

    def __init__(self, width: int, limit: float) -> None:
        super().__init__()
        self.norm, self.limit = nn.BatchNorm2d(width), limit
        self.gate, self.value = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1)
        self.mix = nn.Conv2d(width, width, 1, bias=False)
        nn.init.zeros_(self.mix.weight)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(x).clamp(-self.limit, self.limit)
        return x + self.mix(nn.functional.silu(self.gate(y)) * self.value(y))


def _stage(width: int, depth: int, limit: float) -> nn.Sequential:
    return nn.Sequential(*(_Block(width) for _ in range(depth)), _GatedBlock(width, limit))


class ResidualUNet(nn.Module):
    """Images (B, C, n, n) to Re and Im of chi, (B, 2, n stride, n stride).

    Args:
        channels, stride: those of the network's input.
        widths: channels at each level; each level has half the side of the one before.
        depth: residual blocks at each level, on each path.
        limit: on the normalised inputs of each product, in standard deviations. Without one,
            unfamiliar data can overflow. The default is twice what familiar data reach.
    """

    def __init__(
        self,
        channels: int,
        stride: int,
        widths: Sequence[int] = (64, 96, 128, 160),
        depth: int = 1,
        limit: float = 100.0,
    ) -> None:
        super().__init__()
        widths, depth = checked_widths(widths), checks.integer("depth", depth, 1, 16)
        stage = partial(_stage, depth=depth, limit=limit)
        self.stem = nn.Conv2d(channels, widths[0], 1)
        self.encode = nn.ModuleList(stage(width) for width in widths[:-1])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.middle = nn.Sequential(*(stage(widths[-1]) for _ in range(3)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in pairwise(widths[::-1]))
        self.decode = nn.ModuleList(stage(width) for width in widths[-2::-1])
        self.norm = nn.BatchNorm2d(widths[0])
        self.head = nn.Conv2d(widths[0], 2 * stride**2, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        self.stride = stride

    def forward(self, images: Tensor) -> Tensor:
        x, skips = self.stem(pad_for_pooling(images, len(self.down))), []
        for encode, down in zip(self.encode, self.down, strict=True):
            skips.append(encode(x))
            x = down(skips[-1])
        x = self.middle(x)
        for up, decode in zip(self.up, self.decode, strict=True):
            x = decode(up(x) + skips.pop())
        side = images.shape[-1]
        chi = self.head(self.norm(x).relu_())[..., :side, :side]
        return nn.functional.pixel_shuffle(chi, self.stride)
