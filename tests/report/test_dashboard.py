"""The real W&B client, offline: what a run logs is read back from its own file."""

import json
import struct
import sys

import pandas as pd
import pytest
from wandb.proto.wandb_internal_pb2 import Record

from isp.report import dashboard
from isp.report.tracking import grouping
from tests.forked import DATA, GEOMETRY, TINY, Forked

BLOCK, HEADER = 32768, 7


def records(path):
    """A .wandb file is a LevelDB log: blocks of fragments, of which kinds 1 and 4 end a record."""
    content, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(content):
        if (left := BLOCK - at % BLOCK) < HEADER:
            at += left
            continue
        size, kind = struct.unpack_from("<HB", content, at + 4)
        pending += content[at + HEADER : at + HEADER + size]
        at += HEADER + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


class Run:
    def __init__(self, folder):
        self.folder = folder
        (path,) = self.folder.glob("wandb/offline-run-*/*.wandb")
        logged = list(records(path))
        self.artifacts = [r.artifact for r in logged if r.HasField("artifact")]
        self.files = path.parent / "files"
        self.info = next(r.run for r in logged if r.HasField("run"))
        self.by = values(self.info.config.update)["by"]
        self.history = [values(r.history.item) for r in logged if r.HasField("history")]
        self.keys = {key.split(".")[0] for row in self.history for key in row}
        self.summary = values(item for r in logged for item in r.summary.update)
        self.exits = [r.exit.exit_code for r in logged if r.HasField("exit")]
        self.results = json.loads((self.folder / "metrics.json").read_text())["results"]

    def mse(self, solver, snr):
        (row,) = (r for r in self.results if (r["solver"], r["test_snr"]) == (solver, snr))
        return row["mse"]["mean"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    options = ("loss=contrast,field", "snr=5", "test_snr=[20,5]", "logger=wandb", "output=runs")
    Forked(folder)("train", "-m", *TINY, *options, "logger.mode=offline", "name=${loss._target_}")
    return [Run(folder / f"runs/isp.losses.{name}Loss") for name in ("Contrast", "Field")]


def test_a_sweep_of_two_jobs_gives_two_finished_runs_in_one_group(sweep):
    contrast, field = sweep
    assert contrast.info.run_id != field.info.run_id
    assert contrast.info.run_group == field.info.run_group != ""
    assert contrast.exits == field.exits == [0]
    shared = {"train_snr": "5dB", "test_snr": "20dB,5dB", "scenes": "disks"}
    assert contrast.by.items() >= (shared | {"loss": "contrast", "method": "contrast_5dB"}).items()
    assert field.by.items() >= (shared | {"loss": "field", "method": "field_5dB"}).items()


def test_several_test_snrs_give_a_curve_and_a_summary_for_each(sweep):
    run = sweep[1]
    at_5, at_20 = run.mse("network", 5), run.mse("network", 20)
    curve = [(r["test/snr"], r["test/mse_mean"]) for r in run.history if "test/mse_mean" in r]
    assert curve == [(5, at_5), (20, at_20)]
    assert (run.summary["test/snr"], run.summary["test/mse_mean"]) == (20, at_20)
    assert run.summary["test_5dB/mse_mean"] == at_5 != at_20
    assert run.summary["bp_20dB/mse_mean"] == run.mse("bp", 20)


def test_the_table_and_the_image_are_the_jobs_own(sweep):
    run = sweep[0]
    (image,) = run.files.glob("media/images/test/examples*.png")
    assert image.read_bytes() == (run.folder / "examples.png").read_bytes()
    (path,) = run.files.glob("media/table/test/scenes*.json")
    table, scenes = json.loads(path.read_text()), pd.read_csv(run.folder / "scenes.csv")
    logged = pd.DataFrame(table["data"], columns=table["columns"])
    assert list(logged.solver) == ["bp"] * 6 + ["network"] * 6
    assert list(logged.mse) == pytest.approx(list(scenes.mse))


def test_an_offline_run_needs_no_file_outside_its_folder(sweep):
    """An artifact's files are recorded by absolute paths, in W&B's own data folder."""
    run = sweep[0]
    (logged,) = (row for row in run.history if "test/scenes.path" in row)
    assert (run.files / logged["test/scenes.path"]).is_file() and not run.artifacts
    assert not any(path.is_symlink() for path in run.files.rglob("*"))


@pytest.mark.filterwarnings("ignore:Pydantic V1 style")
def test_every_key_of_the_dashboard_is_logged(sweep):
    pytest.importorskip("wandb_workspaces")
    workspace, run = dashboard.workspace("someone"), sweep[1]
    for panel in (panel for section in workspace.sections for panel in section.panels):
        keys = [key for name in ("y", "metrics", "media_keys") for key in getattr(panel, name, [])]
        keys += [getattr(panel, name) for name in ("x", "table_name") if hasattr(panel, name)]
        assert keys and set(keys) <= run.keys, panel
    # What would be sent: the client's own serialisation, with W&B's spelling of a nested field.
    (runset,) = workspace._to_model().spec.section.run_sets
    fields = [key.name.removeprefix("by.value.") for key in runset.grouping]
    assert [run.by[field] for field in fields] == ["disks", "20dB,5dB", "field_5dB"]


def test_a_classical_solver_is_grouped_too_and_fields_can_be_added(fork):
    options = ("solver=bp", "test_snr=null", "logger=wandb", "+logger.by.site=lab", "output=bp")
    fork("evaluate", *GEOMETRY, *DATA, *options, "logger.mode=offline")
    run = Run(fork.folder / "bp")
    untrained = {"solver": "bp", "method": "bp", "loss": "none", "train_snr": "none"}
    assert run.by == untrained | {"test_snr": "clean", "scenes": "disks", "site": "lab"}
    assert run.summary["test_clean/mse_mean"] == run.mse("bp", None)


def test_one_snr_is_one_group_however_it_is_written():
    spellings = (20, 20.0, [20])
    assert {grouping({"solver": "bp", "test_snr": s})["test_snr"] for s in spellings} == {"20dB"}
    hybrid = grouping({"solver": "hybrid", "loss": "current", "train_snr": None})
    assert hybrid["method"] == "hybrid_current_clean"


def test_without_the_extra_the_command_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb_workspaces.reports.v2", None)
    monkeypatch.setattr(sys, "argv", ["dashboard", "someone"])
    with pytest.raises(SystemExit, match="pip install wandb-workspaces"):
        dashboard.main()
