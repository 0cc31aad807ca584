"""The studies' figures. Examples are the first test scenes, not chosen ones."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from experiments.paper.intervals import interval
from experiments.paper.results import AUSTRIA, CLASSICAL, MISMATCHED, NETWORKS, SNRS, Results
from isp.report.figures import permittivity
from isp.scenes import Austria

EXAMPLES = 5
CONTRAST_BINS = np.linspace(0, 4, 9)
COLOURS = {"bp": "0.6", "bim": "black", "contrast": "C0", "current": "C2", "field": "C1"}


def examples(results: Results, scenes: str, methods: Sequence[str]) -> Figure:
    """A panel for each test SNR, all on the truth's colour range."""
    truth = results.images(scenes)[:EXAMPLES]
    panels = {
        f"tested at {snr} dB": {"truth": truth}
        | {method: results.images(scenes, method, snr)[:EXAMPLES] for method in methods}
        for snr in SNRS
    }
    figure, axes = _grid(results, panels)
    low, high = axes[0, 0].images[0].get_clim()[0], permittivity(truth, results.geometry).real.max()
    for image in (image for ax in axes.flat for image in ax.images):
        image.set_clim(low, high)
    figure.colorbar(axes[0, 0].images[0], ax=axes, label=r"Re $\varepsilon_r$", aspect=35)
    return figure


def austria(results: Results) -> Figure:
    """Each column is on its own truth's colour range, or the weak scenes would be invisible."""
    rows = {"truth": results.images("austria")}
    rows |= {method: results.images("austria", method, 20) for method in AUSTRIA}
    titles, count = ("(a) all parts", "(b) the annulus", "(c) the left disk"), len(Austria.VALUES)
    panels = {
        title: {label: maps[n * count : (n + 1) * count] for label, maps in rows.items()}
        for n, title in enumerate(titles)
    }
    figure, axes = _grid(results, panels)
    for ax, value in zip((ax for ax in axes[-1] if ax.images), Austria.VALUES * 3, strict=True):
        ax.set_xlabel(rf"$\varepsilon_r$ = {value:g}")
    return figure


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


def _grid(results: Results, panels: Mapping[str, Mapping[str, NDArray]]) -> tuple[Figure, NDArray]:
    """Panels side by side, with a narrow empty column between them, each with the same rows."""
    first = next(iter(panels.values()))
    count = len(first["truth"])
    widths = (([1.0] * count + [0.15]) * len(panels))[:-1]
    figure = Figure((0.85 * sum(widths) + 2, 0.85 * len(first) + 0.6), layout="compressed")
    axes = figure.subplots(len(first), len(widths), width_ratios=widths)
    for ax in axes.flat:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for n, (title, rows) in enumerate(panels.items()):
        panel = axes[:, n * (count + 1) :][:, :count]
        panel[0, count // 2].set_title(title)
        tops = permittivity(rows["truth"], results.geometry).real.max((1, 2))
        for row, maps in zip(panel, rows.values(), strict=True):
            images = permittivity(maps, results.geometry).real
            for ax, image, top in zip(row, images, tops, strict=False):  # BIM may have fewer
                ax.imshow(image, origin="lower", vmin=results.geometry.background.real, vmax=top)
    for ax, label in zip(axes[:, 0], first, strict=True):
        ax.set_ylabel(label, rotation=0, ha="right", va="center")
    return figure, axes


def _style(method: str) -> dict:
    """A colour for each loss; dashes for training at 5 dB."""
    line = "--" if method.endswith("_5dB") else "-"
    return {"label": method, "color": COLOURS[method.split("_")[0]], "ls": line, "marker": "."}


def _with_legend(figure: Figure, ax: Axes) -> Figure:
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
