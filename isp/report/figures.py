"""Pictures of scenes and reconstructions. x runs right and y up."""

import io
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure, FigureBase
from numpy.typing import NDArray

from isp.files import atomic
from isp.physics.geometry import Geometry


class Picture(Figure):
    """A figure that a notebook shows, though pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", bbox_inches="tight")
        return image.getvalue()


def save_figure(figure: Figure, path: Path, dpi: int = 110) -> None:
    """In the format of the path's suffix. A PDF embeds TrueType fonts, as journals ask."""
    with atomic(path) as partial, rc_context({"pdf.fonttype": 42}):
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=dpi, bbox_inches="tight")


def scene_grid(rows: Mapping[str, NDArray], geometry: Geometry) -> Figure:
    """A figure of `draw_scenes`."""
    count = max(map(len, rows.values()))
    figure = Picture((1.5 * count + 0.8, 1.5 * len(rows) + 0.8), layout="constrained")
    draw_scenes(figure, rows, geometry)
    width = f"{geometry.size * 1e3:.4g} mm"
    figure.supxlabel(rf"Re $\varepsilon_r$; each square is {width} wide", fontsize="medium")
    return figure


def draw_scenes(figure: FigureBase, rows: Mapping[str, NDArray], geometry: Geometry) -> NDArray:
    """Labelled rows of contrast maps (count, N, N), as Re eps_r. Returns the axes.

    Each column has a colour range of its own, so that a weak scene shows beside a strong one. It
    is that of the row called "truth" or, without one, of the whole column.
    """
    images = {label: (geometry.eps_background * (1 + chi)).real for label, chi in rows.items()}
    axes = figure.subplots(len(rows), max(map(len, images.values())), squeeze=False)
    for n, column in enumerate(axes.T):
        maps = {label: stack[n] for label, stack in images.items() if n < len(stack)}
        ranged = np.stack([maps["truth"]] if "truth" in maps else list(maps.values()))
        low, high = ranged.min(), max(ranged.max(), ranged.min() + 0.01)
        for ax, label in zip(column, images, strict=True):
            ax.set(xticks=[], yticks=[], frame_on=False, aspect=1)
            if label in maps:
                shown = ax.imshow(
                    maps[label], origin="lower", vmin=low, vmax=high, interpolation="none"
                )
        bar = figure.colorbar(
            shown, cax=column[-1].inset_axes((0.12, -0.14, 0.76, 0.07)), location="bottom"
        )
        bar.set_ticks([low, high], labels=[f"{low:.3g}", f"{high:.3g}"], fontsize="small")
    for ax, label in zip(axes[:, 0], images, strict=True):
        ax.set_ylabel(_wrapped(label), parse_math=False)
    return axes


def _wrapped(label: str) -> str:
    """In short lines, which break at a space or else after a path's slash."""
    lines = textwrap.wrap(label.replace("/", "/ "), 18, break_long_words=False)
    return "\n".join(lines).replace("/ ", "/")
