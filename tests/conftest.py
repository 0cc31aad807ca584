import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.forked")

from tests.forked import TINY, Forked  # noqa: E402

ROOT = Path(__file__).parent.parent

os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["WANDB_MODE"] = "offline"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    if "ISP_TEST_DATA" not in os.environ:
        pytest.skip("ISP_TEST_DATA does not name the folder of public data")
    return Path(os.environ["ISP_TEST_DATA"]).absolute()


class Commands:
    """Runs `python -m isp.NAME` as a user would, in `folder`."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, name, *options, **popen):
        return subprocess.Popen(
            [sys.executable, "-m", f"isp.{name}", *map(str, options)],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **popen,
        )

    def __call__(self, name, *options):
        """Expect success, and return what was printed."""
        process = self.start(name, *options)
        printed = process.communicate(timeout=600)[0]
        assert process.returncode == 0, printed
        return printed

    def fails(self, name, *options, **popen):
        """Expect a short message with no traceback, and return it."""
        process = self.start(name, *options, **popen)
        printed = process.communicate(timeout=600)[0]
        assert process.returncode != 0 and "Traceback" not in printed, printed
        return printed[printed.rindex("error: ") :]


@pytest.fixture
def run(tmp_path):
    return Commands(tmp_path)


@pytest.fixture(scope="module")
def module_run(tmp_path_factory):
    return Commands(tmp_path_factory.mktemp("commands"))


@pytest.fixture
def fork(tmp_path):
    return Forked(tmp_path)


@pytest.fixture(scope="module")
def module_fork(tmp_path_factory):
    return Forked(tmp_path_factory.mktemp("forked"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The output folder of `isp.train TINY loss=current`, with `data` beside it. Do not change."""
    folder = tmp_path_factory.mktemp("trained")
    Forked(folder)("train", *TINY, "loss=current", "output=run")
    return folder / "run"
