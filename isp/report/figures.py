"""Pictures of scenes and reconstructions. x runs right and y up."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from isp.files import atomic
from isp.physics.geometry import Geometry


def save_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=110, bbox_inches="tight")


def permittivity(chi: NDArray, geometry: Geometry) -> NDArray:
    return geometry.background * (1 + chi)


def scene_grid(rows: Mapping[str, NDArray], geometry: Geometry) -> Figure:
    """Labelled rows of contrast maps (count, N, N), as Re eps_r on the first row's colour range."""
    images = {label: permittivity(chi, geometry).real for label, chi in rows.items()}
    truth = next(iter(images.values()))
    low, high = truth.min(), max(truth.max(), truth.min() + 0.01)
    figure = Figure((1.5 * len(truth) + 1.4, 1.5 * len(rows) + 0.3), layout="constrained")
    axes = figure.subplots(len(rows), len(truth), squeeze=False)
    for row, (label, maps) in zip(axes, images.items(), strict=True):
        for ax, image in zip(row, maps, strict=True):
            shown = ax.imshow(image, origin="lower", vmin=low, vmax=high)
            ax.set(xticks=[], yticks=[])
        row[0].set_ylabel(textwrap.fill(label, 18), parse_math=False)
    figure.colorbar(shown, ax=axes, label=r"Re $\varepsilon_r$", aspect=10 * len(rows))
    figure.supxlabel(f"each square is {geometry.size * 1e3:.4g} mm wide", fontsize="small")
    return figure


def inversion(
    eps_r: NDArray, geometry: Geometry, misfits: Sequence[float], title: str, doubts: Sequence[str]
) -> Figure:
    """Re and Im of eps_r (N, N) on axes in millimetres, and the data misfit by iteration."""
    figure = Figure((13, 4.2 + 0.25 * len(doubts)), layout="constrained")
    *maps, curve = figure.subplots(1, 3)
    edge = geometry.size * 1e3 / 2
    # Im spans at least a tenth of Re's range, so that a lossless target does not show as lossy.
    top = max(eps_r.imag.max(), eps_r.imag.min() + np.ptp(eps_r.real) / 10)
    parts = (("Re", eps_r.real, None, "viridis"), ("Im", eps_r.imag, top, "magma"))
    for ax, (name, image, high, colours) in zip(maps, parts, strict=True):
        shown = ax.imshow(image, colours, vmax=high, origin="lower", extent=(-edge, edge) * 2)
        ax.set(xlabel="x (mm)", ylabel="y (mm)", title=rf"{name} $\varepsilon_r$")
        figure.colorbar(shown, ax=ax)
    curve.plot(range(1, len(misfits) + 1), 100 * np.asarray(misfits), marker=".")
    curve.set(xlabel="iteration", ylabel="data misfit (%)", ylim=(0, None), title="Misfit")
    curve.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    figure.suptitle(title, parse_math=False)
    if doubts:
        warning = "\n".join(textwrap.fill(f"NOT TO BE TRUSTED: {doubt}", 140) for doubt in doubts)
        figure.supxlabel(warning, color="crimson", fontsize="medium", parse_math=False)
    return figure
