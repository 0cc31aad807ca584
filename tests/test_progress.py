import threading
import time
from functools import partial

import pytest

import isp
from isp import progress
from tests.lab import tank


@pytest.fixture(autouse=True)
def enabled(monkeypatch):
    monkeypatch.setattr(progress, "tqdm", partial(progress.tqdm, disable=False))


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 1e-3)
    monkeypatch.setattr(progress, "INTERVAL", 1e-3)


def test_a_short_task_shows_nothing(capsys):
    with progress.shown("Imaging"):
        progress.step("misfit 5%")
    assert capsys.readouterr() == ("", "")


def test_a_long_task_shows_without_a_step_and_only_once(capsys, hurried):
    with progress.shown("Reading"), progress.shown("Calibrating"):
        time.sleep(0.2)
    printed = capsys.readouterr()
    assert "Reading: 00:0" in printed.err and "Calibrating" not in printed.err and not printed.out
    assert not any("tick" in thread.name for thread in threading.enumerate())


def test_a_solver_shows_its_steps_and_misfit(capsys, hurried):
    rig = tank([1.0])
    isp.reconstruct(rig, isp.disk_series(rig, 0.02, 12), "gauss_newton", iterations=3)
    assert "Imaging: 00:00, step 2, misfit" in capsys.readouterr().err.replace("00:01", "00:00")


def test_a_part_shows_as_one_step(capsys, hurried):
    with progress.shown("Imaging"):
        with progress.part("3 of 9 scenes"):
            progress.step("misfit 5%")
            time.sleep(0.1)
        progress.step("misfit 4%")
        time.sleep(0.1)
    shown = capsys.readouterr().err
    assert "step 1, 3 of 9 scenes" in shown and "step 2, misfit 4%" in shown and "5%" not in shown
