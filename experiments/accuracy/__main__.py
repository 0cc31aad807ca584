"""Print the accuracy tables of the docs."""

import argparse
from pathlib import Path

import pandas as pd

from experiments.accuracy import ideas, learned, measured, ordinary, tanks
from experiments.accuracy.runs import Runs

TABLES = {
    table.__name__: table
    for table in (
        *(ordinary.suite, ordinary.generated, ordinary.phaseless, ordinary.strong_austria),
        *(measured.solvers, measured.rod, measured.te_and_metal, measured.trained, tanks.tanks),
        *(
            learned.hybrid,
            learned.austria,
            learned.rivals,
            learned.ablation,
            learned.corrector_losses,
        ),
        *(ideas.ideas, ideas.no_truth),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.accuracy", description=__doc__)
    parser.add_argument("public", type=Path, help="with fresnel/, mnist/, wei-chen/ and suite.h5")
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; default: all")
    parser.add_argument("--output", type=Path, default=Path("outputs/accuracy"))
    parser.add_argument("--data-dir", type=Path, default=Path("data"))
    parser.add_argument("--scenes", type=int, default=Runs.scenes, help="in a row of the hybrid's")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"there is no table {', '.join(sorted(unknown))}")
    if not arguments.public.is_dir():
        parser.error(f"{arguments.public} is not a folder")
    runs = Runs(arguments.public, arguments.output, arguments.data_dir, arguments.scenes)
    for name in arguments.tables or TABLES:
        table = pd.DataFrame(TABLES[name](runs)).fillna("")
        rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
        print(f"\n## {name}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)


if __name__ == "__main__":
    main()
