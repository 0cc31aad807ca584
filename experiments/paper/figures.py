"""The studies' figures. Examples are the first test scenes, not chosen ones."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from experiments.paper.results import AUSTRIA, CLASSICAL, MISMATCHED, NETWORKS, SNRS, Results
from isp.report.figures import draw_scenes
from isp.report.intervals import interval
from isp.scenes import Austria

EXAMPLES = 5
INCHES = 1.15  # a scene, enough for the longest row label
CONTRAST_BINS = np.linspace(0, 4, 9)
COLOURS = {"bp": "0.6", "bim": "black", "contrast": "C0", "current": "C2", "field": "C1"}


def examples(results: Results, scenes: str, methods: Sequence[str]) -> Figure:
    """A panel for each test SNR."""
    truth = {"truth": results.images(scenes)[:EXAMPLES]}
    panels = {
        f"tested at {snr} dB": truth
        | {method: results.images(scenes, method, snr)[:EXAMPLES] for method in methods}
        for snr in SNRS
    }
    return _side_by_side(results, panels)


def austria(results: Results) -> Figure:
    rows = {"truth": results.images("austria")}
    rows |= {method: results.images("austria", method, 20) for method in AUSTRIA}
    titles, count = ("(a) all parts", "(b) the annulus", "(c) the left disk"), len(Austria.VALUES)
    panels = {
        title: {label: maps[n * count : (n + 1) * count] for label, maps in rows.items()}
        for n, title in enumerate(titles)
    }
    return _side_by_side(results, panels, [rf"$\varepsilon_r$ = {v:g}" for v in Austria.VALUES])


def error_by_contrast(results: Results) -> Figure:
    figure = Figure((10, 3.6), layout="constrained")
    for ax, snr in zip(figure.subplots(1, 2, sharey=True), SNRS, strict=True):
        for method in (*CLASSICAL, *NETWORKS):
            contrast = results.get("polygons", method, snr, "max_contrast").mean(axis=1)
            mse = results.get("polygons", method, snr, "mse").mean(axis=1)
            bins = np.digitize(contrast, CONTRAST_BINS)
            ax.plot(contrast.groupby(bins).mean(), mse.groupby(bins).mean(), **_style(method))
        ax.set(xlabel=r"largest $|\chi|$ in the scene", title=f"tested at {snr} dB", yscale="log")
    figure.axes[0].set_ylabel("mean MSE")
    return _with_legend(figure, ax)


def error_by_snr(results: Results) -> Figure:
    """Bands are 95% intervals of the mean."""
    figure = Figure((10, 3.6), layout="constrained")
    snrs = sorted({*SNRS, *results.scores.query("scenes == 'digits'").test_snr})
    for ax, measure in zip(figure.subplots(1, 2), ("mse", "ssim"), strict=True):
        for method in ("bp", *MISMATCHED):
            points = [interval(results.get("digits", method, snr, measure)) for snr in snrs]
            mean, low, high = np.transpose(points)[:3]
            (line,) = ax.plot(snrs, mean, **_style(method))
            ax.fill_between(snrs, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
        ax.set(xlabel="test SNR (dB)", ylabel=f"mean {measure.upper()}")
    return _with_legend(figure, ax)


def _side_by_side(
    results: Results, panels: Mapping[str, Mapping[str, NDArray]], columns: Sequence[str] = ()
) -> Figure:
    """Panels with the same rows, each scene on the colour range of its truth."""
    first = next(iter(panels.values()))
    size = (len(first["truth"]) + 0.4) * len(panels), len(first) + 0.9
    figure = Figure((INCHES * size[0], INCHES * size[1]), layout="constrained")
    parts = np.ravel(figure.subfigures(1, len(panels), squeeze=False))
    for part, (title, rows) in zip(parts, panels.items(), strict=True):
        for ax, column in zip(draw_scenes(part, rows, results.geometry)[0], columns, strict=False):
            ax.set_title(column, fontsize="medium")
        part.suptitle(title)
    figure.supxlabel(r"Re $\varepsilon_r$", fontsize="medium")
    return figure


def _style(method: str) -> dict:
    """A colour for each loss; dashes for training at 5 dB."""
    line = "--" if method.endswith("_5dB") else "-"
    return {"label": method, "color": COLOURS[method.split("_")[0]], "ls": line, "marker": "."}


def _with_legend(figure: Figure, ax: Axes) -> Figure:
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
