"""A kernel that depends only on the offset between two points, applied by FFT."""

import torch
from scipy.fft import next_fast_len
from torch import Tensor

CACHE_POINTS = 2**16  # padded cells a thread in one FFT call on a CPU: 0.5 MB, to stay in its cache


class Convolution:
    """On a box of points, zero-padded. The kernel has the offset 0 at its centre."""

    def __init__(self, kernel: Tensor, height: int, width: int) -> None:
        self.height, self.width = height, width
        self.padded = (_fft_length(height), _fft_length(width))
        centre = len(kernel) // 2
        wrapped = kernel.new_zeros(self.padded)
        wrapped[: 2 * height - 1, : 2 * width - 1] = kernel[
            centre - height + 1 : centre + height, centre - width + 1 : centre + width
        ]
        self.spectrum = torch.fft.fft2(wrapped.roll((1 - height, 1 - width), (0, 1)))

    def __call__(self, j: Tensor) -> Tensor:
        """Of images (..., height, width)."""
        images = j.reshape(-1, self.height, self.width)
        cached = torch.get_num_threads() * max(1, CACHE_POINTS // self.spectrum.numel())
        step = min(cached, len(images)) if j.is_cpu else len(images)
        out = j.new_empty(j.shape)
        zeros = j.new_zeros(step, *self.padded)
        for part, field in zip(images.split(step), out.view_as(images).split(step), strict=True):
            padded = zeros[: len(part)]
            padded[:, : self.height, : self.width] = part
            spectrum = torch.fft.fft2(padded).mul_(self.spectrum)
            field.copy_(torch.fft.ifft2(spectrum)[:, : self.height, : self.width])
        return out


def _fft_length(cells: int) -> int:
    return 2 * next_fast_len(cells, real=True)
