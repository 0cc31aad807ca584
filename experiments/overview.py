"""The README's first picture: the truth, BP, the paper's network and the default solver.

The scenes are the first of their test splits. All solvers get the same measurements, which are
simulated on a finer grid than theirs.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import isp
from isp.data.checkpoints import load_network
from isp.scenes import Digits, Letters, Polygons, draw

SCENES = ((Digits(), 4), (Polygons(), 1), (Letters(), 1))
SNR = 20


def contrasts(checkpoint: Path) -> dict[str, np.ndarray]:
    geometry = isp.Geometry.paper()
    chi = np.stack(
        [draw(kind, geometry, "test", n) for kind, count in SCENES for n in range(count)]
    )
    measured = isp.add_noise(geometry, isp.simulate(geometry, chi).e_sca_mea, SNR, seed=0)
    own = load_network(checkpoint).geometry  # the same antennas, with the paper's kernel
    network = isp.reconstruct(own, measured, "network", checkpoint=checkpoint)
    default = isp.reconstruct(geometry, measured)
    print(f"The default solver trusts: {default.trusted}")
    return {
        "truth": chi,
        "back-\npropagation": isp.reconstruct(geometry, measured, "bp").chi,
        "the paper's\nnetwork": network.chi,
        "the default\nsolver": default.chi,
    }


def picture(rows: dict[str, np.ndarray]) -> Figure:
    """A column for each scene, on the colour range of its truth."""
    truth = rows["truth"]
    figure = Figure((1.4 * len(truth) + 0.6, 1.4 * len(rows) + 0.6), layout="constrained")
    axes = figure.subplots(len(rows), len(truth), subplot_kw={"xticks": [], "yticks": []})
    for scene, column in enumerate(axes.T):
        highest = 1 + truth[scene].real.max()
        for ax, chi in zip(column, rows.values(), strict=True):
            eps_r = 1 + chi[scene].real
            shown = ax.imshow(eps_r, origin="lower", vmin=1, vmax=highest, interpolation="none")
        below = column[-1].inset_axes((0.1, -0.14, 0.8, 0.07))
        bar = figure.colorbar(shown, cax=below, location="bottom")
        bar.set_ticks([1, highest], labels=["1", f"{highest:.1f}"])
    for ax, label in zip(axes[:, 0], rows, strict=True):
        ax.set_ylabel(label)
    figure.supxlabel("relative permittivity", fontsize="medium")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a network in the paper's geometry")
    parser.add_argument("--output", type=Path, default=Path("docs/images/overview.png"))
    options = parser.parse_args()
    rows = contrasts(options.checkpoint)
    for label, chi in rows.items():
        errors = isp.score(chi, rows["truth"])["mse"]
        print(f"MSE of {' '.join(label.split())}: {errors.round(4)}")
    picture(rows).savefig(options.output, dpi=96)


if __name__ == "__main__":
    main()
