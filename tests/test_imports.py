import ast
import subprocess
import sys
from pathlib import Path

import pytest

import isp

ROOT = Path(__file__).parent.parent
LAYERS = [
    {"train", "generate", "evaluate", "invert"},
    {"cli"},
    {"jobs"},
    {"options", "reconstruction"},
    {"difference"},
    {"result"},
    {"report"},
    {"training"},
    {"solvers"},
    {"data"},
    {"models", "losses", "metrics", "scenes"},
    {"physics"},
    {"devices"},
    {"checks", "files", "progress", "weights"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
HOMES = {
    "hydra": {"cli", "jobs"},
    "omegaconf": {"cli", "jobs", "options"},
    "pytorch_lightning": {"training", "report"},
    "wandb": {"report"},
}


def imports():
    """(file, its part of isp, the dotted name imported), for imports within functions too."""
    for path in sorted(set((ROOT / "isp").rglob("*.py")) - {ROOT / "isp/__init__.py"}):
        part = path.relative_to(ROOT / "isp").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path, part, prefix + alias.name) for alias in node.names)


def loaded(code):
    """What `code` prints, and the top-level modules that it has loaded by its end."""
    report = "import atexit, sys; atexit.register(lambda: print('\\0', *sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", f"{report}\n{code}"], cwd=ROOT, capture_output=True, text=True
    )
    printed, modules = done.stdout.split("\0")
    return printed + done.stderr, {name.partition(".")[0] for name in modules.split()}


def test_imports_point_one_way():
    for path, part, name in imports():
        package, target = [*name.split("."), None][:2]
        if package == "isp" and target != part:
            assert DEPTH.get(target, -1) > DEPTH[part], f"{path} imports {name}"
        assert part in HOMES.get(package, {part}), f"{path} imports {name}"


def test_the_public_names_load_no_framework():
    printed, modules = loaded("from isp import *; print(simulate.__name__)")
    assert (
        printed == "simulate\n" and f"## {isp.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
    )
    assert not modules & {"pytorch_lightning", "hydra", "omegaconf", "wandb", "matplotlib"}


@pytest.mark.parametrize(
    ("command", "option", "answer"),
    [
        *((name, "--help", f"python -m isp.{name}: ") for name in sorted(LAYERS[0])),
        ("train", "los=current", "error: there is no option los;"),
        ("train", "snr=loud", "error: snr (in dB) must be a finite number, got 'loud'"),
        ("train", "+checkpoint=a.ckpt", "error: isp.train reads no option checkpoint; to start"),
        ("invert", "size=0.2", "error: give input=..."),
    ],
)
def test_help_and_typos_are_answered_without_torch(command, option, answer):
    call = f"runpy.run_module('isp.{command}', run_name='__main__')"
    printed, modules = loaded(f"import runpy; sys.argv[1:] = [{option!r}]; {call}")
    assert printed.startswith(answer)
    assert "torch" not in modules


def test_a_command_spares_its_imports_the_garbage_collector_and_nothing_after_them():
    count = "gc.get_stats()[0]['collections']"
    code = f"import gc, isp.cli; before = {count}; isp.cli._loaded('invert')"
    state = f"print(gc.isenabled(), gc.get_freeze_count() > 100_000, {count} - before < 9)"
    assert loaded(f"{code}; {state}")[0] == "True True True\n"
