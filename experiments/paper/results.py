"""The finished jobs under an output folder, as one table of scores and their images."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from isp import Geometry
from isp.data.checkpoints import load_network
from isp.data.results import read_arrays
from isp.files import read_json
from isp.report.comparison import by_seed
from isp.scenes import Austria

CLASSICAL = ("bp", "bim")
NETWORKS = ("contrast_clean", "contrast_5dB", "current_clean", "field_5dB")  # the paper's four
MISMATCHED = ("contrast_20dB", "contrast_5dB", "field_20dB", "field_5dB")
UNDIVIDED = ("current_clean_undivided", "field_5dB_undivided")
AUSTRIA = ("current_20dB", "field_20dB")
SNRS = (20, 5)
MIN_SEEN = 1000  # scenes over all epochs: one epoch of the paper's


class NotRun(LookupError):
    """A result is asked for whose job has not finished."""


class Results:
    """A method is "bp", "bim" or a network's name in conf/study/network/.

    Attributes:
        scores: a row for each scene set, method, test SNR, seed and scene.
        training: the config of one of the networks.
        rehearsal: whether the networks are too briefly trained for their scores to mean anything.
    """

    def __init__(self, folder: Path) -> None:
        finished = sorted(path.parent for path in folder.glob("*/*/metrics.json"))
        trained = [job for job in finished if job.parent.name == "networks"]
        scored = [job for job in finished if job not in trained]
        if not (trained and scored):
            raise ValueError(f"{folder} holds no finished study")
        self.training = read_json(trained[0] / "run.json")["config"]
        self.rehearsal = (
            self.training["data"]["train"] * self.training["trainer"]["epochs"] < MIN_SEEN
        )
        self.geometry = load_network(trained[0] / "model.ckpt").geometry
        self._images: dict[tuple[str, str, float | None], NDArray] = {}
        rows = pd.concat([table for job in scored for table in self._read(job)])
        self.seeds = sorted(set(rows.seed[~rows.method.isin(CLASSICAL)]))
        # Every job scores BP, and some studies overlap.
        self.scores = rows.drop_duplicates(["scenes", "method", "test_snr", "seed", "scene"])

    def rows(self, scenes: str, method: str, snr: float) -> pd.DataFrame:
        rows = self.scores.query("scenes == @scenes and method == @method and test_snr == @snr")
        if rows.empty:
            raise NotRun(f"{method} on {scenes} at {snr} dB")
        return rows

    def get(self, scenes: str, method: str, snr: float, measure: str) -> pd.DataFrame:
        """Values with a row a scene and a column a seed. BP's and BIM's columns are all alike."""
        values = by_seed(self.rows(scenes, method, snr), measure)
        return pd.DataFrame(dict.fromkeys(self.seeds, values[0])) if method in CLASSICAL else values

    def images(self, scenes: str, method: str = "truth", snr: float | None = None) -> NDArray:
        """The first scenes' contrast maps, from the first seed."""
        if (scenes, method, snr) not in self._images:
            raise NotRun(f"{method} on {scenes} at {snr} dB")
        return self._images[scenes, method, snr]

    def _read(self, job: Path) -> list[pd.DataFrame]:
        config, images = read_json(job / "run.json")["config"], read_arrays(job / "examples.h5")
        scenes, tables = config["data"]["name"], []
        self._keep((scenes, "truth", None), images["chi"])
        for (solver, snr), rows in pd.read_csv(job / "scenes.csv").groupby(["solver", "test_snr"]):
            method = config["network"] if solver == "network" else solver
            maps = images[f"{solver}/{snr}"]
            self._keep((scenes, method, snr), maps)
            seed = 0 if method in CLASSICAL else config["seed"]
            more = image_measures(maps, images["chi"], self.geometry, parts=scenes == "austria")
            tables.append(rows.join(more, "scene").assign(scenes=scenes, method=method, seed=seed))
        return tables

    def _keep(self, key: tuple[str, str, float | None], maps: NDArray) -> None:
        if len(maps) > len(self._images.get(key, ())):
            self._images[key] = maps


def image_measures(chi_hat: NDArray, chi: NDArray, geometry: Geometry, parts: bool) -> pd.DataFrame:
    """For the scenes whose images a job keeps:

    - shortfall: the mean of Re (chi - chi_hat) on the scatterer;
    - background: the root mean square of chi_hat off it;
    - with `parts`, for each part of the Austria profile: ||chi_hat - chi|| / ||chi|| on its cells.
    """
    error, inside = chi - chi_hat, chi != 0
    measures = {
        "shortfall": error.real.mean((1, 2), where=inside),
        "background": np.sqrt((abs(error) ** 2).mean((1, 2), where=~inside)),
    }
    for part, cells in Austria.masks(geometry).items() if parts else ():
        missed, whole = (np.linalg.norm(maps[:, cells], axis=1) for maps in (error, chi))
        measures[part] = missed / whole
    return pd.DataFrame(measures)
