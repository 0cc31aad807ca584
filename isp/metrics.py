"""Scores of reconstructions, per scene, and their statistics over a set."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import stats
from torch import Tensor

from isp import checks, devices
from isp.physics.arrays import Array, abs2, as_complex, like

METRICS = ("mse", "ssim", "relative_error")
MIN_PIXELS = 6  # SSIM mirrors five cells at each edge


def require_scorable(pixels: int) -> None:
    checks.integer("for SSIM, geometry.pixels", pixels, MIN_PIXELS)


@devices.full_precision()
def score(chi_hat: Array, chi: Array) -> dict[str, Array]:
    """Compare contrast maps `chi_hat` with the true `chi`, both (..., N, N), NumPy or torch.

    It returns three scores, each of shape (...):

    - mse: the mean over cells of |chi_hat - chi|^2;
    - ssim: the structural similarity of Re chi, in an 11 x 11 Gaussian window of sigma 1.5, with
      the data range fixed at 1;
    - relative_error: ||eps_hat - eps|| / ||eps||.
    """
    found, true = as_complex("chi_hat", chi_hat), as_complex("chi", chi)
    if found.shape != true.shape or found.ndim < 2 or not found.numel():
        raise ValueError(
            "chi_hat and chi must have one shape (..., N, N), "
            f"got {tuple(found.shape)} and {tuple(true.shape)}"
        )
    require_scorable(min(true.shape[-2:]))
    scores = _scores(*(maps.to(found).reshape(-1, *true.shape[-2:]) for maps in (found, true)))
    return {name: like(values.view(true.shape[:-2]), chi_hat) for name, values in scores.items()}


def _scores(chi_hat: Tensor, chi: Tensor) -> dict[str, Tensor]:
    # torchmetrics loads matplotlib, which `import isp` must not.
    from torchmetrics.functional import mean_squared_error
    from torchmetrics.functional.image import structural_similarity_index_measure

    ours, true = (torch.view_as_real(maps).flatten(1).T for maps in (chi_hat, chi))
    mse = 2 * mean_squared_error(ours, true, num_outputs=len(chi)).reshape(-1)
    ssim = structural_similarity_index_measure(
        chi_hat.real[:, None], chi.real[:, None], data_range=1.0, reduction="none"
    )
    assert isinstance(ssim, Tensor)
    return {"mse": mse, "ssim": ssim, "relative_error": (mse / abs2(1 + chi).mean((1, 2))).sqrt()}


def summarise(values: ArrayLike) -> dict[str, float]:
    """Statistics over scenes; "ci95" is half the width of the mean's 95% confidence interval."""
    values = np.asarray(values, float)
    std = values.std(ddof=1) if values.size > 1 else 0.0
    half_width = stats.t.ppf(0.975, max(values.size - 1, 1)) * std / np.sqrt(values.size)
    return {
        "mean": float(values.mean()),
        "median": float(np.median(values)),
        "std": float(std),
        "ci95": float(half_width),
        "min": float(values.min()),
        "max": float(values.max()),
    }
