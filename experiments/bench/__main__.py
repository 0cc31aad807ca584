"""Time isp against its targets and its peers. Each section prints a table and saves it as JSON."""

import argparse
import json
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from experiments.bench import (
    api,
    commands,
    features,
    gpu,
    simulator,
    solvers,
    training_step,
    trainings,
    versus_deepinv,
    versus_eispy2d,
)
from experiments.bench.measure import Settings
from experiments.bench.report import Row, table
from isp.devices import usable_gpus

SECTIONS: dict[str, Callable[[Settings], Iterator[Row]]] = {
    "digit": versus_deepinv.digit,
    "full": versus_deepinv.full,
    "gradient": versus_deepinv.gradient,
    "classical": versus_eispy2d.classical,
    "simulator": simulator.simulator,
    "dense": api.dense,
    "bp": api.bp,
    "network": api.network,
    "foam": solvers.foam,
    "many": solvers.many,
    "sweep": solvers.sweep,
    "features": features.features,
    "lab": features.lab,
    "step": training_step.step,
    "unrolled": training_step.unrolled,
    "trainings": trainings.trainings,
    "comparison": trainings.comparison,
    "startup": commands.startup,
    "invert": commands.invert,
    "scaling": commands.scaling,
    "default_run": commands.default_run,
    "gpu": gpu.gpu,
}


ON_PUBLIC_DATA = ("foam", "lab")


def run(name: str, peers: Path, output: Path, scale: str, public: Path | None) -> bool:
    """Whether the section finished. If not, the rows that it had are still reported."""
    rows, failure, started = [], None, time.perf_counter()
    output.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(dir=output) as scratch:
            for row in SECTIONS[name](Settings(peers, output, Path(scratch), scale, public)):
                rows.append(row)
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
        traceback.print_exc()
    seconds = time.perf_counter() - started
    record = {
        "scale": scale,
        "seconds": seconds,
        "failure": failure,
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
        "platform": platform.platform(),
        "rows": [asdict(row) | {"ratio": row.ratio, "met": row.met} for row in rows],
    }
    text = table(rows) if rows else "Nothing measured."
    text = f"## {name} ({seconds:.0f} s)\n\n{text}\n" + f"\nFAILED: {failure}\n" * bool(failure)
    (output / f"{name}.json").write_text(json.dumps(record, indent=1))
    (output / f"{name}.md").write_text(text)
    print(text, flush=True)
    return failure is None


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m experiments.bench", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"by default all: {', '.join(SECTIONS)}")
    add("--skip", action="append", default=[], metavar="SECTION", help="leave this one out")
    add("--peers", type=Path, default=".venv-peers/bin/python", help="the peers' interpreter")
    add("--public", type=Path, help=f"the public data, for {' and '.join(ON_PUBLIC_DATA)}")
    add("--output", type=Path, default="outputs/bench", help="the folder of results")
    add("--thorough", action="store_true", help="all sources, more scenes, caps of 15 minutes")
    add("--tiny", action="store_true", help="a rehearsal, whose figures mean nothing")
    options = parser.parse_args(arguments)
    if unknown := sorted({*options.sections, *options.skip} - set(SECTIONS)):
        parser.error(f"no section {unknown[0]}; choose from {', '.join(SECTIONS)}")
    scale = "tiny" if options.tiny else "thorough" if options.thorough else "quick"
    names = [name for name in options.sections or SECTIONS if name not in options.skip]
    if "gpu" in names and not options.tiny and not usable_gpus():
        if options.sections:
            sys.exit("error: torch finds no GPU that it can use")
        names.remove("gpu")
    if options.public is None and not options.sections:
        names = [name for name in names if name not in ON_PUBLIC_DATA]
    finished = [run(name, options.peers, options.output, scale, options.public) for name in names]
    return int(not all(finished))


if __name__ == "__main__":
    sys.exit(main())
