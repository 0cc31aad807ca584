"""Hashes of a user's own code, which is part of a job's identity."""

import ast
import sys
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name
from pathlib import Path
from site import getsitepackages, getusersitepackages
from typing import Any

from hydra.utils import get_object

from isp.files import digest

LIBRARIES = ("torch", "pytorch_lightning")
# By name, so that a class which a user adds to one of these modules counts as the user's.
BUILT_IN = {
    "isp.losses": "ContrastLoss CurrentLoss FieldLoss MeasurementLoss RootLoss",
    "isp.models": "BackPropagation DominantCurrent SourceImages "
    "Corrector ResidualUNet UNet Unrolled",
    "isp.solvers": "Auto BIM BP Born CIE CSI GaussNewton Hybrid Learned SOM",
    "isp.training.optimizers": "Muon halving warmup_decay",
}
INSTALLED = [Path(folder).resolve() for folder in (*getsitepackages(), getusersitepackages())]


def own_code(*configs: Any) -> dict[str, str]:
    """For each `_target_` in the configs that is not built in, a hash of its source.

    That covers its module and, in turn, the modules of the user's own that it imports. Comments
    and layout do not count.
    """
    return {
        f"the code of {target}": digest(_sources(target))
        for target in _targets(configs)
        if not _built_in(target)
    }


def _targets(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        yield from filter(None, [config.get("_target_")])
        config = list(config.values())
    for part in config if isinstance(config, list | tuple) else ():
        yield from _targets(part)


def _built_in(target: str) -> bool:
    module, _, name = target.rpartition(".")
    return name in BUILT_IN.get(module, "").split() or module.partition(".")[0] in LIBRARIES


def _sources(target: str) -> dict[str, str]:
    """From the module that the target names, and from the one that defines it."""
    roots = {target.rpartition(".")[0], get_object(target).__module__}
    pending, package = sorted(roots), target.partition(".")[0]
    sources: dict[str, str] = {}
    while pending:
        name = pending.pop()
        if name not in sources and (path := _own_file(name, package, root=name in roots)):
            tree = ast.parse(path.read_bytes())
            sources[name] = ast.unparse(tree)
            pending += _imports(tree, name if path.stem == "__init__" else name.rpartition(".")[0])
    return sources


def _own_file(name: str, package: str, root: bool) -> Path | None:
    """A module's source, unless it is part of Python, of isp, or of another installed package."""
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or (top == "isp" and not root):
        return None
    path = next((file.resolve() for file in _places(name) if file.is_file()), None)
    installed = path and any(path.is_relative_to(folder) for folder in INSTALLED)
    return None if installed and top != package else path


def _places(name: str) -> Iterator[Path]:
    """Where a module's source may be. One that a function imports is not loaded yet."""
    top, *inner = name.split(".")
    if str(loaded := getattr(sys.modules.get(name), "__file__", "")).endswith(".py"):
        yield Path(loaded)
    folders = getattr(sys.modules.get(top), "__path__", None) or [Path(p, top) for p in sys.path]
    for place in (Path(folder, *inner) for folder in folders):
        yield from (place / "__init__.py", place.with_name(f"{place.name}.py"))


def _imports(tree: ast.AST, package: str) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
