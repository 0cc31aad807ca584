import numpy as np
import pandas as pd

from isp.report.figures import save_figure, scene_grid
from isp.report.inversion import inversion
from isp.report.tables import write_csv, write_latex
from tests.forked import RIG


def test_a_spreadsheet_runs_no_text_and_keeps_negative_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", pd.DataFrame({"name": ["=1+1", "bp"], "ssim": [-0.5, 1]}))
    assert (tmp_path / "a.csv").read_text().split() == ["name,ssim", "'=1+1,-0.5", "bp,1.0"]


def test_latex_runs_no_text(tmp_path):
    write_latex(tmp_path / "a.tex", pd.DataFrame({"name": [r"\input{a_b}%", "[1] < 2 ± 1"]}))
    text = (tmp_path / "a.tex").read_text()
    assert r"\textbackslash input\{a\_b\}\%" in text and r"{[}1] $<$ 2 $\pm$ 1" in text


def test_each_scene_has_its_own_truths_range_of_permittivity():
    chi = np.linspace(0, 1, 256).reshape(16, 16) * np.array([0.25, 3])[:, None, None]
    figure = scene_grid({"truth": chi, "wild": 9 * chi}, RIG.replace(background=2))
    images = [image for ax in figure.axes for image in ax.images]
    assert [image.get_clim() for image in images] == [(2, 2.5), (2, 8)] * 2
    assert {image.origin for image in images} == {"lower"}


def test_an_image_is_in_millimetres_and_any_title_is_drawn(tmp_path):
    ones = np.ones((16, 16))
    arrays = {"eps_r": ones + 0j, "metal": ones < 0, "std": ones, "frequency": 4e9}
    arrays |= {"profile_points": np.eye(2) / 100, "profile": np.ones(2, complex)}
    figure = inversion(arrays, RIG, r"$\nope$ é", ["$a^$"])
    save_figure(figure, tmp_path / "result.png")
    image = figure.axes[0].images[0]
    assert (list(image.get_extent()), image.origin) == ([-50, 50, -50, 50], "lower")
