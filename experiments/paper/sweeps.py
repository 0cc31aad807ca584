"""Run the multiruns of conf/study/. The commands themselves skip each job that has finished."""

import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

import yaml

from isp.options import CONF

STUDIES = ("table1", "polygons", "mismatch", "austria", "undivided")
SCALES = sorted(path.stem for path in (CONF / "scale").glob("*.yaml"))

# Options that only some sweeps have. Any other goes to all.
ONLY_FOR = {
    r"(trainer|optimizer|model|model_input|batch_size|augment)\b": {"train"},
    r"data\.(train|val|fine_share|volume_fields)\b": {"train"},
    r"data\.scenes\.folder\b": {"train", "table1", "mismatch", "undivided", "bim on digits"},
    r"data\.test\b": {"train", *STUDIES, "bim on digits", "bim on polygons"} - {"austria"},
    r"seed\b": {"train", *STUDIES},
    r"noise_seed\b": {*STUDIES, "bim on digits", "bim on polygons"},
    r"solver\.": {"bim on digits", "bim on polygons"},
}


def networks(study: str) -> list[str]:
    config = yaml.safe_load((CONF / "study" / f"{study}.yaml").read_text())
    return config["hydra"]["sweeper"]["params"]["network"].split(",")


def commands(studies: Sequence[str], options: Sequence[str]) -> list[list[str]]:
    """Train what `studies` need, score it, and last run BIM, which is slow."""
    needed = dict.fromkeys(name for study in studies for name in networks(study))
    sweeps = {"train": ["isp.train", "+study=train", f"study/network={','.join(needed)}"]}
    sweeps |= {study: ["isp.evaluate", f"+study={study}"] for study in studies}
    for study, scenes in (("table1", "digits"), ("polygons", "polygons")):
        if study in studies:
            sweeps[f"bim on {scenes}"] = ["isp.evaluate", "+study=bim", f"data={scenes}"]
    return [
        [module, "-m", *own, *(option for option in options if _applies(option, sweep))]
        for sweep, (module, *own) in sweeps.items()
    ]


def run(studies: Sequence[str], options: Sequence[str]) -> None:
    for command in commands(studies, options):
        print(f"python -m {shlex.join(command)}", flush=True)
        if status := subprocess.run([sys.executable, "-m", *command]).returncode:
            sys.exit(status)  # the command has said why


def _applies(option: str, sweep: str) -> bool:
    key = option.lstrip("+~")
    return all(sweep in sweeps for pattern, sweeps in ONLY_FOR.items() if re.match(pattern, key))
