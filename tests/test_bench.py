"""The benchmark's verdicts and references, without timing anything or needing the peers."""

import json
from functools import partial

import numpy as np
import pytest
import torch

import isp
from experiments.bench import __main__ as bench
from experiments.bench import released
from experiments.bench.measure import Settings, digits
from experiments.bench.report import Row, table
from experiments.bench.versus_deepinv import misfit_gradient, slope_error
from experiments.bench.versus_eispy2d import race


@pytest.mark.parametrize(
    ("row", "ratio", "met"),
    [
        (Row("", 1, 5, speedup=5), "5x", "yes"),
        (Row("", 1, 4, speedup=5), "4x", "NO"),
        (Row("", 1, 6, speedup=5, capped=True), "more than 6x", "yes"),
        (Row("", 1, 4, speedup=5, capped=True), "more than 4x", "unknown"),
        (Row("", 3, 2, most=1.2), "1.5x", "NO"),
        (Row("", 1, -2, most=1.2), "-0.5x", "NO"),
        (Row("", 1, most=1.5), "", "yes"),
        (Row("", 1), "", ""),
    ],
)
def test_verdicts(row, ratio, met):
    cells = table([row]).splitlines()[-1].split("|")
    assert (cells[4].strip(), cells[7].strip()) == (ratio, met)


def test_a_race_ends_at_the_error_that_both_reach():
    ours, theirs = [(1, 0.9), (2, 0.5), (3, 0.1)], [(10, np.nan), (20, 0.5), (30, 0.7)]
    assert race(ours, theirs) == pytest.approx((2, 20, 0.51, 0.1, 0.5))


def test_the_gradient_check_tells_right_from_wrong(tmp_path):
    geometry = Settings(tmp_path, tmp_path, tmp_path, "tiny").geometry
    chi = digits(geometry, 1)[0]
    data = isp.simulate(geometry, 0.9 * chi, 1).e_sca_mea
    gradient = misfit_gradient(geometry, chi, data)
    assert slope_error(geometry, chi, data, gradient) < 1e-2
    assert slope_error(geometry, chi, data, 2 * gradient) > 0.9


def test_a_failing_section_loses_no_other(tmp_path, capsys):
    options = ["--tiny", "--peers", str(tmp_path / "missing"), "--output", str(tmp_path)]
    assert bench.main(["digit", "dense", "step", *options]) == 1
    digit, dense, step = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("digit", "dense", "step")
    )
    assert "missing" in digit["failure"]
    assert float(dense["rows"][0]["notes"].split()[-1]) < 1e-4
    assert len(step["rows"]) == 2
    assert "| what |" in capsys.readouterr().out


def test_lines_run_in_a_new_process_up_to_a_cap(tmp_path):
    run = partial(released.run, Settings(tmp_path, tmp_path, tmp_path), released=False)
    done = run("two = one + 1", setup="one = 1", after="result = [two]", cap=60)
    assert done.result == [2] and not done.capped and done.memory > 0
    assert run("while True: pass", cap=0.05).capped
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run("1 / 0", cap=60)


def test_the_released_code_comes_from_the_history(tmp_path):
    settings = Settings(tmp_path, tmp_path, tmp_path)
    try:
        folder = released.source(settings, released=True)
    except (RuntimeError, FileNotFoundError):
        pytest.skip("the repository's history is not here")
    found = released.run(settings, "import isp; result = isp.__file__", released=True, cap=60)
    assert found.result.startswith(str(folder))


def test_an_unknown_section_is_refused(capsys):
    with pytest.raises(SystemExit):
        bench.main(["digits"])
    assert "no section digits" in capsys.readouterr().err


@pytest.mark.skipif(torch.cuda.is_available(), reason="`make gpu` is then the real thing")
def test_the_gpu_table_is_rehearsed_on_the_cpu_and_otherwise_needs_a_gpu(tmp_path):
    with pytest.raises(SystemExit, match="no GPU"):
        bench.main(["gpu"])
    assert bench.main(["gpu", "--tiny", "--output", str(tmp_path)]) == 0
    tests, batch, _, training = json.loads((tmp_path / "gpu.json").read_text())["rows"]
    assert tests["ours"] == 0 and "skipped" in tests["notes"] and "MSE" in training["notes"]
    assert (batch["most"], training["most"]) == (5e-4, 45)
