import base64
import copy
import os
import re
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hydra import compose, initialize_config_dir

import isp
from experiments.paper import claims, sweeps, tables
from experiments.paper.claims import verdict
from experiments.paper.report import CONTENTS, write_report
from experiments.paper.results import NETWORKS, Results, image_measures
from isp.files import read_json
from isp.options import CONF
from isp.report.intervals import Interval, interval
from isp.scenes import Austria, draw
from tests.forked import Forked

ROOT = Path(__file__).parent.parent
LOST = "austria/field_20dB-seed0-at20dB/scenes.csv"


def paper(folder, *words):
    return subprocess.run(
        [sys.executable, "-m", "experiments.paper", *words],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Every sweep (forked, to save the imports); then one job is lost, and the command is run."""
    folder = tmp_path_factory.mktemp("paper")
    output, options = folder / "outputs/paper/smoke", ["solver.iterations=2", "model.widths=[4,6]"]
    for module, *words in sweeps.commands(sweeps.STUDIES, ["scale=smoke", *options]):
        Forked(folder)(module.removeprefix("isp."), *words)
    lost = (output / LOST).parent.rename(folder / "lost")
    written = {path: path.stat().st_mtime_ns for path in output.glob("*/*/*")}
    done = paper(folder, "austria", "--scale", "smoke", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return output, lost, written


@pytest.fixture
def output(calls):
    return calls[0]


def test_each_network_is_trained_once_as_its_name_says(output):
    jobs = sorted((output / "networks").iterdir())
    assert len(jobs) == 9
    for job in jobs:
        config = read_json(job / "run.json")["config"]
        loss, snr, *undivided = job.name.removesuffix("-seed0").split("_")
        assert config["loss"]["_target_"] == f"isp.losses.{loss.title()}Loss"
        assert config["snr"] == {"clean": None, "5dB": 5, "20dB": 20}[snr]
        assert config["loss"].get("divide_by_beta", True) == (not undivided)
        assert config["model"]["widths"] == [4, 6]


def test_bim_and_the_networks_meet_the_same_measurements(output):
    bim, network = (
        pd.read_csv(output / f"polygons/{job}-at5dB/scenes.csv").query("solver == 'bp'").mse
        for job in ("bim", "field_5dB-seed0")
    )
    assert list(bim) == pytest.approx(list(network[:2]), rel=1e-4)


def test_table_1_agrees_with_the_jobs_own_metrics(output):
    table = pd.read_csv(output / "report/table1.csv")
    assert list(table.solver) == ["bp", "bim", *NETWORKS] * 2
    for row in table.to_dict("records"):
        name, snr = row["solver"], round(row["test_snr"])
        job = "bim" if name == "bim" else f"{'field_5dB' if name == 'bp' else name}-seed0"
        own = read_json(output / f"digits/{job}-at{snr}dB/metrics.json")["results"][name != "bp"]
        for measure, statistic in product(("mse", "ssim"), ("mean", "median", "std", "ci95")):
            assert row[f"{measure}_{statistic}"] == pytest.approx(own[measure][statistic], rel=1e-4)
    assert r"5 dB & field\_5dB & 3 &" in (output / "report/table1.tex").read_text()


def test_the_page_holds_everything_itself_and_a_rehearsal_gives_no_verdicts(output):
    page = (output / "report/index.html").read_text()
    assert "not run" not in page.lower() and "rehearsal" in page
    assert not re.search("holds<|contradicted|not shown", page.replace("What holds", ""))
    sources = re.findall(r'(?:src|href)="(.*?)"', page)
    embedded = {base64.b64decode(text.removeprefix("data:image/png;base64,")) for text in sources}
    pictures = list(output.glob("report/*.png"))
    assert embedded == {path.read_bytes() for path in pictures}
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in pictures)
    assert len(embedded) + len(list(output.glob("report/*.tex"))) == len(CONTENTS)


def test_a_second_call_redoes_only_what_is_missing(calls):
    output, lost, written = calls
    assert (output / LOST).read_bytes() == (lost / "scenes.csv").read_bytes()
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_a_partial_report_says_what_was_not_run_and_escapes_text(output, tmp_path, monkeypatch):
    for job in ("networks/field_20dB-seed0", "austria/field_20dB-seed0-at20dB"):
        shutil.copytree(output / job, tmp_path / job)
    record = tmp_path / "networks/field_20dB-seed0/run.json"
    record.write_text(record.read_text().replace("torch.optim.SGD", "<i>SGD"))
    made_up = claims.Claim("a <i> & b", lambda *_: {"x": pd.DataFrame([1.0, 1.1, 1.2])})
    monkeypatch.setattr(claims, "CLAIMS", (claims.CLAIMS[0], made_up))
    monkeypatch.setattr("experiments.paper.results.MIN_SEEN", 0)
    page = write_report(tmp_path).read_text()
    assert "intervals cover scenes only" in page
    assert "<i>" not in page and "&lt;i&gt;SGD" in page and "a &lt;i&gt; &amp; b" in page
    assert page.count("Not run.") == len(CONTENTS)
    verdicts = pd.read_csv(tmp_path / "report/verdicts.csv").verdict
    assert list(verdicts) == ["not run", "not run", "holds", "holds"]


# Mean MSEs at 20 and 5 dB in a world where the paper is right.
AS_CLAIMED = {
    "bp": (0.9, 0.9),
    "bim": (0.8, 0.8),
    "contrast_clean": (0.3, 0.7),
    "contrast_5dB": (0.4, 0.45),
    "contrast_20dB": (0.3, 0.7),
    "current_clean": (0.1, 0.6),
    "field_5dB": (0.25, 0.3),
    "field_20dB": (0.2, 0.6),
    "current_clean_undivided": (0.05, 0.6),
    "field_5dB_undivided": (0.25, 0.2),
}


def imagined(results, sign):
    """Three seeds of scores that bear out every claim, or with `sign=-1` the opposite of each."""
    rng, rows = np.random.default_rng(0), []
    for scenes in ("digits", "polygons", "austria"):
        for method, means in (AS_CLAIMED | {"current_20dB": (0, 0)}).items():
            for snr, mean in zip((20, 5), means, strict=True):
                for seed, scene in np.ndindex(1 if method in ("bp", "bim") else 3, 60):
                    weak = scenes == "polygons" and scene < 5
                    mse = 0 if weak and method == "bp" else mean + rng.normal(0, 0.001)
                    mse += scene / 10 + 0.05 * (scenes == "polygons" and method == "current_clean")
                    row = {"mse": mse, "ssim": 1 - mse, "shortfall": 1, "background": mse}
                    for part, size in {"left": 1, "right": 1, "annulus": 0.5}.items():
                        varied = part in Austria.VARIED[scene // 5 % 3]
                        row[part] = size + (2, 2, 1, 0, 0)[scene % 5 if varied else 2]
                    keys = {"scenes": scenes, "method": method, "test_snr": snr, "seed": seed}
                    keys |= {"scene": scene, "max_contrast": 0.2 if weak else 2}
                    rows.append(keys | {name: sign * value for name, value in row.items()})
    results = copy.copy(results)
    results.scores, results.seeds = pd.DataFrame(rows), [0, 1, 2]
    return results


@pytest.mark.parametrize(("sign", "expected"), [(1, "holds"), (-1, "contradicted")])
def test_every_claim_points_the_right_way(output, sign, expected):
    results = imagined(Results(output), sign)
    verdicts, comparisons = claims.judge(results)
    assert list(verdicts.query("verdict != @expected").claim) == []
    assert set(comparisons.seeds) == {3}
    # Scenes differ by far more than the methods do: only pairing can resolve these.
    assert list(comparisons.margin[:3]) == pytest.approx(sign * np.array([0.2, 0.3, 0.15]), 0.01)
    means = tables.statistics(results, "digits", ["bim", "field_5dB"], "bim").mse_mean
    assert list(sign * means - 2.95) == pytest.approx([0.8, 0.25, 0.8, 0.3], abs=1e-3)


def test_a_claim_needs_all_of_its_comparisons():
    above, across, below = (Interval(mean, mean - 1, mean + 1, 9, 1) for mean in (2, 0.5, -2))
    assert verdict([above, above]) == "holds"
    assert verdict([above, across]) == verdict([interval(pd.DataFrame([1.0]))]) == "not shown"
    assert verdict([above, across, below]) == "contradicted"


def test_image_measures():
    geometry = isp.Geometry.paper()
    chi, masks = draw(Austria(), geometry, "test", 0), Austria.masks(geometry)
    chi_hat = np.where(chi == 0, 0.3j, chi) - 0.5 * masks["left"]
    (row,) = image_measures(chi_hat[None], chi[None], geometry, parts=True).to_dict("records")
    shortfall = 0.5 * masks["left"].sum() / np.count_nonzero(chi)
    parts = {"left": 0.5, "right": 0, "annulus": 0}
    assert row == pytest.approx({"shortfall": shortfall, "background": 0.3} | parts)


def test_options_reach_only_the_sweeps_that_have_them():
    options = [
        "logger=wandb",
        "trainer=gpu",
        "data.scenes.folder=x",
        "data.test=9",
        "solver.inner=3",
    ]
    commands = sweeps.commands(["polygons", "austria"], options)
    assert [(c[2], [word for word in c if word in options]) for c in commands] == [
        ("+study=train", options[:4]),
        ("+study=polygons", ["logger=wandb", "data.test=9"]),
        ("+study=austria", ["logger=wandb"]),
        ("+study=bim", ["logger=wandb", "data.test=9", "solver.inner=3"]),
    ]
    assert commands[0][3] == f"study/network={','.join(NETWORKS)},current_20dB,field_20dB"


def test_the_papers_scale_is_the_papers_protocol():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        study = compose("train", ["+study=train", "scale=paper"], return_hydra_config=True)
        protocol = compose("train", ["experiment=paper"])
        bim = compose("evaluate", ["+study=bim", "scale=paper"], return_hydra_config=True)
    for key in ("model", "optimizer", "trainer", "geometry", "augment", "batch_size"):
        assert study[key] == protocol[key]
    assert (study.data.train, study.data.test, study.trainer.epochs) == (1000, 2000, 150)
    assert (study.hydra.sweeper.params.seed, bim.hydra.sweeper.params.seed) == ("0,1,2", "0")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("table2", "no study table2"),
        ("output=here", "give output as --output"),
        ("logr=wandb", "there is no option logr"),
    ],
)
def test_mistakes_are_named(tmp_path, word, message):
    done = paper(tmp_path, word)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


def test_a_report_needs_a_finished_study(tmp_path):
    with pytest.raises(ValueError, match="holds no finished study"):
        write_report(tmp_path)
