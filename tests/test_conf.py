"""Every choice of every group builds, and no default has two homes."""

import inspect
from pkgutil import resolve_name

import numpy as np
import pytest
import torch
import yaml
from hydra import compose, initialize_config_dir

import isp
from isp import options, solvers
from isp.jobs import build
from isp.jobs.code import own_code
from isp.models import Network
from isp.reconstruction import METHODS
from isp.scenes import draw
from tests.forked import RIG

GROUPS = [path.name for path in options.CONF.iterdir() if path.is_dir() and path.name.isalpha()]
CHOICES = [
    (group, path.stem)
    for group in [*sorted({*GROUPS} - {"hydra", "scale", "study"}), "model_input"]
    for path in sorted((options.CONF / group).glob("*.yaml"))
    if path.stem != "base"
]


@pytest.fixture
def composed(tmp_path):
    rings = "sources: {count: 4, radius: 1}\nreceivers: {count: 8, radius: 1}\n"
    (tmp_path / "rig.yaml").write_text(f"wavelength: 0.1\nsize: 0.2\n{rings}")
    np.savez(
        tmp_path / "maps.npz", eps_r=np.full((9, 2, 2), 2), axes="scene, y, x", rows="ascending"
    )
    needed = {
        "geometry=file": f"geometry.path={tmp_path}/rig.yaml",
        "data=maps": f"data.scenes.path={tmp_path}/maps.npz",
        "data=measurements": f"data.folder={tmp_path}",
    }
    with initialize_config_dir(str(options.CONF), version_base="1.3"):
        yield lambda command, choice, **more: compose(
            command, [choice, *filter(None, [needed.get(choice)])], **more
        )


@pytest.mark.parametrize(("group", "choice"), CHOICES)
def test_every_choice_builds(composed, tmp_path, group, choice):
    command = "evaluate" if group == "solver" else "train"
    config = composed(command, f"{group}={choice}")
    options.check(command, config)
    if group == "solver":
        solver = build.make(config.solver)
        assert solver == METHODS[choice](**({"trust": []} if hasattr(solver, "trust") else {}))
        return
    geometry, parts = build.make(config.geometry), build.make(config.optimizer)
    network = Network(RIG, build.plain(config.model_input), build.plain(config.model))
    assert network(torch.ones(2, 4, 8, dtype=torch.complex64)).shape == (2, 16, 16)
    assert parts["schedule"](parts["method"](network.parameters()), 10, 2).get_last_lr()[0] > 0
    assert callable(build.make(config.loss))
    if "scenes" in config.data:
        assert draw(build.make(config.data.scenes), geometry, "test", 0).any()
    for node in (config.logger, *config.get("callbacks", {}).values()):
        if "_target_" in node:
            made = build.make_in(tmp_path, group, node)
            assert type(made).__module__.startswith("pytorch_lightning")


def test_the_slurm_launcher_asks_for_a_gpu_and_for_hours(composed):
    pytest.importorskip("submitit")
    launcher = composed("train", "hydra/launcher=slurm", return_hydra_config=True).hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher")
    assert launcher.gres == "gpu:1" and launcher.timeout_min >= 180


def classes(node):
    if isinstance(node, dict):
        yield from [node] if node.get("_target_", "").startswith("isp.") else []
        for value in node.values():
            yield from classes(value)


def test_no_file_repeats_a_classs_default():
    for path in options.CONF.rglob("*.yaml"):
        for node in classes(yaml.safe_load(path.read_text())):
            parameters = inspect.signature(resolve_name(node["_target_"])).parameters
            for name in node.keys() & parameters.keys():
                default = parameters[name].default
                default = list(default) if isinstance(default, tuple) else default
                assert default is None or node[name] != default, f"{path} repeats {name}"


def test_no_shipped_choice_counts_as_a_users_code():
    groups = ("loss", "model", "model_input", "optimizer", "solver", "callbacks")
    paths = [path for group in groups for path in (options.CONF / group).glob("*.yaml")]
    assert not own_code([yaml.safe_load(path.read_text()) for path in paths])
    assert own_code({"_target_": "isp.losses.Batch"})  # as for a class added to that module


def test_the_papers_geometry_is_the_same_in_both_places(composed):
    assert build.make(composed("train", "geometry=paper").geometry) == isp.Geometry.paper()


@pytest.mark.parametrize("name", sorted({*solvers.__all__} - {"Solution", "Solver"}))
def test_a_solvers_options_are_frozen(name):
    with pytest.raises(AttributeError, match="cannot assign"):
        getattr(solvers, name)().smoothing = 50
