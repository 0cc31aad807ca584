"""Which frequencies of a network analyser's sweep are worth inverting."""

import math

import numpy as np
from numpy.typing import NDArray

from isp.data.calibration import POOR
from isp.physics.geometry import Geometry

LONGEST_KEPT = 18  # frequencies that are all used, as are the Institut Fresnel's
CANDIDATES = 48  # of a longer sweep, evenly spread, which are calibrated and judged
FEWEST, MOST = 5, 12  # fewer do not show an object's dispersion; more only cost time
FEWEST_CELLS = 6  # a wavelength of the background, under which the grid cannot follow a field
SMALLEST_SIDE = 0.25  # wavelengths, under which a field holds no detail of the domain


def candidates(geometry: Geometry) -> NDArray:
    """Indices of some frequencies that suit the domain and its grid; of any, if none does."""
    side = _wavenumbers(geometry) * geometry.size / (2 * np.pi)
    suited = np.flatnonzero((side >= SMALLEST_SIDE) & (side <= geometry.pixels / FEWEST_CELLS))
    return _spread(suited if len(suited) else np.arange(len(side)), CANDIDATES)


def helpful(geometry: Geometry, misfit: NDArray) -> NDArray:
    """Indices of those to keep, by their calibration's misfit (F,), which shows a dead band.

    Two frequencies tell much the same unless a wave's phase across the domain differs between
    them by half a turn.
    """
    alive = np.flatnonzero(_alive(misfit))
    distinct = np.ptp(_wavenumbers(geometry)[alive]) * geometry.size / np.pi + 1
    return _spread(alive, min(max(math.ceil(distinct), FEWEST), MOST))


def report(count: int, kept: Geometry, misfit: NDArray) -> str:
    """What became of a sweep of `count` frequencies; `misfit` is that of its candidates."""
    used = ", ".join(f"{frequency / 1e9:.6g}" for frequency in kept.frequencies)
    text = f"Of {count:,} frequencies, these are used: {used} GHz."
    if dead := np.sum(~_alive(misfit)):
        text += f" Of {len(misfit)} that were tried, {dead} calibrate poorly and are skipped."
    return f"{text} To choose, give frequencies=[...] or frequencies=all."


def _alive(misfit: NDArray) -> NDArray:
    return misfit <= max(POOR, 2 * misfit.min())


def _wavenumbers(geometry: Geometry) -> NDArray:
    return 2 * np.pi * np.abs(geometry.backgrounds) ** 0.5 / geometry.wavelengths


def _spread(indices: NDArray, count: int) -> NDArray:
    return indices[np.unique(np.linspace(0, len(indices) - 1, count).round().astype(int))]
