"""Builds the reference of the public API from the docstrings: `python docs/reference.py FOLDER`."""

import sys
from importlib import import_module
from pathlib import Path

import pdoc

PACKAGES = ("isp", "isp.solvers", "isp.scenes", "isp.models", "isp.data.readers")
# Modules that also hold names for isp's own use.
MODULES = {
    "isp.losses": ("Batch Loss ContrastLoss CurrentLoss FieldLoss MeasurementLoss RootLoss"),
    "isp.data.checkpoints": "load_network save_network",
    "isp.physics.state": "State",
    "isp.physics.jacobian": "Jacobian",
    "isp.physics.material": "Material Dispersion OnTop WithMetal",
    "isp.physics.detector": "Detector Magnitude Less",
    "isp.physics.knowledge": "Knowledge",
}


def public_names() -> dict[str, list[str]]:
    packages = {name: import_module(name).__all__ for name in PACKAGES}
    return packages | {name: names.split() for name, names in MODULES.items()}


def build(folder: Path) -> None:
    public = public_names()
    for name, names in public.items():
        # pdoc reads a module's dictionary, where isp's names are missing as they load on first use.
        module = import_module(name)
        vars(module).update({each: getattr(module, each) for each in names}, __all__=names)
    pdoc.render.configure(docformat="google", show_source=False)
    pdoc.pdoc(*public, output_directory=folder)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
