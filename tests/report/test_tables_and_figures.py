import numpy as np
import pandas as pd

from isp.report.figures import inversion, save_figure, scene_grid
from isp.report.tables import write_csv
from tests.forked import RIG


def test_a_spreadsheet_runs_no_text_and_keeps_negative_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", pd.DataFrame({"name": ["=1+1", "bp"], "ssim": [-0.5, 1]}))
    assert (tmp_path / "a.csv").read_text().split() == ["name,ssim", "'=1+1,-0.5", "bp,1.0"]


def test_rows_share_the_truths_range_of_permittivity():
    chi = np.linspace(0, 1, 256).reshape(1, 16, 16)
    figure = scene_grid({"truth": chi, "wild": 9 * chi}, RIG.replace(background=2))
    images = [image for ax in figure.axes for image in ax.images]
    assert [(image.get_clim(), image.origin) for image in images] == [((2, 4), "lower")] * 2


def test_an_image_is_in_millimetres_and_any_title_is_drawn(tmp_path):
    figure = inversion(np.ones((16, 16), complex), RIG, [0.0], r"$\nope$ é", ["$a^$"])
    save_figure(figure, tmp_path / "result.png")
    image = figure.axes[0].images[0]
    assert (list(image.get_extent()), image.origin) == ([-50, 50, -50, 50], "lower")
