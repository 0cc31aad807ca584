"""Training and evaluation through the commands. A job that has finished is not run again."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from isp.metrics import summarise


@dataclass
class Runs:
    """Jobs under `output`, with public data from `public`."""

    public: Path
    output: Path
    data_dir: Path
    scenes: int = 500

    @property
    def mnist(self) -> Path:
        return self.public / "mnist"

    def train(self, name: str, *options: str) -> Path:
        """The checkpoint."""
        return self._run("train", name, options) / "model.ckpt"

    def evaluate(self, name: str, *options: str) -> pd.DataFrame:
        """The chosen solver's scores, a row for each scene and SNR."""
        table = pd.read_csv(self._run("evaluate", name, options) / "scenes.csv")
        return table if table.solver.nunique() == 1 else table[table.solver != "bp"]

    def digits(self, count: int, split: str = "test") -> list[str]:
        """Options for the first official digits of a split."""
        return [f"data.scenes.folder={self.mnist}", f"split={split}", f"data.{split}={count}"]

    def _run(self, command: str, name: str, options: tuple[str, ...]) -> Path:
        folder = self.output / name
        places = [f"output={folder}", f"data_dir={self.data_dir}"]
        call = [sys.executable, "-m", f"isp.{command}", *options, *places]
        subprocess.run(call, check=True, stdout=sys.stderr)
        return folder


def mean_and_interval(values: pd.Series, digits: int = 3) -> str:
    """With half the width of its 95% confidence interval."""
    summary = summarise(values)
    return f"{summary['mean']:.{digits}f} ± {summary['ci95']:.{digits}f}"
