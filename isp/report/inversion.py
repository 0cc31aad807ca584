"""The picture of one reconstruction. x runs right and y up."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from isp.physics.geometry import Geometry
from isp.physics.media import conductivity
from isp.report.figures import Picture

MILLIMETRES, METAL_COLOUR = 1e3, "silver"
PERMITTIVITY, CONDUCTIVITY = r"Re $\varepsilon_r$", r"$\sigma$ (S/m)"


def inversion(
    arrays: Mapping[str, Any], geometry: Geometry, title: str, doubts: Sequence[str]
) -> Figure:
    """Permittivity, conductivity and uncertainty, and the profile along the dashed line.

    Args:
        arrays: those of one scene's result file. If they hold a `change`, that is what it shows.
    """
    figure = Picture((16, 3.9 + 0.3 * len(doubts)), layout="constrained")
    *maps, cut = figure.subplots(1, 4)
    frequency, changed = arrays["frequency"], "change" in arrays
    eps_r = np.ma.masked_array(arrays["change" if changed else "eps_r"], arrays["metal"])
    # The loss spans at least a tenth of Re's range, so that a lossless target does not show any.
    sigma = conductivity(eps_r, frequency)
    least = conductivity(0.1j * (np.ma.ptp(eps_r.real) or 1), frequency)
    styles: list[dict[str, Any]] = [
        {"cmap": "viridis"},
        {"cmap": "magma", "vmax": max(sigma.max(), sigma.min() + least)},
    ]
    if changed:
        reaches = abs(eps_r.real).max() or 1, max(abs(sigma).max(), least) or 1
        styles = [{"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} for reach in reaches]
    names = [
        f"{'Change of ' * changed}{name} at {frequency / 1e9:.4g} GHz"
        for name in (PERMITTIVITY, CONDUCTIVITY)
    ]
    panels = zip(
        maps,
        (eps_r.real, sigma, np.ma.masked_array(arrays["std"], arrays["metal"])),
        (*names, r"Uncertainty of $\varepsilon_r$"),
        (*styles, {"cmap": "cividis"}),
        strict=True,
    )
    edge, points = geometry.size * MILLIMETRES / 2, arrays["profile_points"] * MILLIMETRES
    for ax, image, name, style in panels:
        figure.colorbar(ax.imshow(image, origin="lower", extent=(-edge, edge) * 2, **style), ax=ax)
        ax.set(xlabel="x (mm)", ylabel="y (mm)", title=name, facecolor=METAL_COLOUR)
    if arrays["metal"].any():
        maps[0].legend(handles=[Patch(color=METAL_COLOUR, label="metal")], loc="upper right")
    maps[0].plot(*points[[0, -1]].T, "--o", color="0.6", lw=1, markevery=[0], clip_on=False)
    _profile(cut, points, arrays["profile"], frequency, least)
    figure.suptitle(title, parse_math=False)
    if doubts:
        warning = "\n".join(textwrap.fill(f"NOT TO BE TRUSTED: {doubt}", 140) for doubt in doubts)
        figure.supxlabel(warning, color="crimson", fontsize="medium", parse_math=False)
    return figure


def _profile(ax: Axes, points: NDArray, eps_r: NDArray, frequency: float, least: float) -> None:
    distance, twin = np.linalg.norm(points - points[0], axis=1), ax.twinx()
    curves = (eps_r.real, PERMITTIVITY, "C0"), (conductivity(eps_r, frequency), CONDUCTIVITY, "C1")
    for axes, (values, name, colour) in zip((ax, twin), curves, strict=True):
        axes.plot(distance, values, color=colour)
        axes.set_ylabel(name, color=colour)
    low, high = twin.get_ylim()
    twin.set_ylim(low, max(high, low + least))
    ax.set(xlabel="distance from the dot (mm)", title="Along the dashed line")
