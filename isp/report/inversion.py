"""The picture of one reconstruction. x runs right and y up."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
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
    sigma, metal = conductivity(eps_r, frequency), arrays["metal"].any()
    # Scales have a least span, so that ripples do not look like parts of the object. Beside metal
    # there may be nothing else, and a lossless target must not show any loss.
    span = max(np.ma.ptp(eps_r.real) or 0, abs(geometry.eps_background) * (0.5 if metal else 1e-3))
    least = conductivity(0.1j * span, frequency)
    styles: list[dict[str, Any]] = [
        {"cmap": "viridis", "vmax": eps_r.real.min() + span},
        {"cmap": "magma", "vmax": max(sigma.max(), sigma.min() + least)},
    ]
    if changed:
        reaches = abs(eps_r.real).max() or 1, max(abs(sigma).max(), least) or 1
        styles = [{"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} for reach in reaches]
    names = [f"{'Change of ' * changed}{name}" for name in (PERMITTIVITY, CONDUCTIVITY)]
    titles = [f"{name} at {frequency / 1e9:.4g} GHz" for name in names]
    panels = zip(
        maps,
        (eps_r.real, sigma, np.ma.masked_array(arrays["std"], arrays["metal"])),
        (*titles, "Uncertainty of " + ("the change" if changed else r"$\varepsilon_r$")),
        (*styles, {"cmap": "cividis"}),
        strict=True,
    )
    edge, points = geometry.size * MILLIMETRES / 2, arrays["profile_points"] * MILLIMETRES
    for ax, image, name, style in panels:
        figure.colorbar(ax.imshow(image, origin="lower", extent=(-edge, edge) * 2, **style), ax=ax)
        ax.set(xlabel="x (mm)", ylabel="y (mm)", title=name, facecolor=METAL_COLOUR)
    if metal:
        maps[0].legend(handles=[Patch(color=METAL_COLOUR, label="metal")], loc="upper right")
    line = {"color": "white", "lw": 1, "path_effects": [withStroke(linewidth=2, foreground="0.2")]}
    maps[0].plot(*points[[0, -1]].T, "--o", markevery=[0], clip_on=False, **line)
    values = arrays["profile"]
    curves = values.real, conductivity(values, frequency)
    _profile(cut, points, dict(zip(names, curves, strict=True)), (span / 10, least))
    figure.suptitle(title, parse_math=False)
    if doubts:
        warning = "\n".join(textwrap.fill(f"NOT TO BE TRUSTED: {doubt}", 140) for doubt in doubts)
        figure.supxlabel(warning, color="crimson", fontsize="medium", parse_math=False)
    return figure


def _profile(
    ax: Axes, points: NDArray, curves: dict[str, NDArray], least_spans: Sequence[float]
) -> None:
    """Two curves, each with its own scale, and one dashed as they may coincide. Metal is NaN."""
    distance = np.linalg.norm(points - points[0], axis=1)
    each = zip((ax, ax.twinx()), curves.items(), least_spans, ("C0", "C1"), strict=True)
    for axes, (name, values), least, colour in each:
        axes.plot(distance, values, "-" if axes is ax else "--", color=colour)
        axes.set_ylabel(name, color=colour)
        axes.ticklabel_format(axis="y", useOffset=False)
        low, high = axes.get_ylim()
        if high - low < least:  # apart, so that two flat curves do not hide each other
            below = (least - high + low) * (0.1 if axes is ax else 0.05)
            axes.set_ylim(low - below, low - below + least)
    if (metal := np.isnan(values)).any():
        upright = ax.get_xaxis_transform()
        ax.fill_between(distance, 0, 1, metal, color=METAL_COLOUR, transform=upright)
    ax.set(xlabel="distance from the dot (mm)", title="Along the dashed line")
