"""Run the paper's studies, redoing only what is missing, and write OUTPUT/report/index.html."""

import argparse
import signal
import sys
from pathlib import Path

from experiments.paper import sweeps


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.paper", description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        metavar="STUDY|OPTION",
        help=f"any of {', '.join(sweeps.STUDIES)} (default: all), or `report` to run none; "
        "and Hydra options, such as logger=wandb",
    )
    parser.add_argument("--scale", choices=sweeps.SCALES, default="small")
    parser.add_argument("--output", type=Path, help="default: outputs/paper/SCALE")
    arguments = parser.parse_intermixed_args()
    options = [word for word in arguments.words if "=" in word]
    chosen = [word for word in arguments.words if "=" not in word] or sweeps.STUDIES
    if unknown := set(chosen) - {*sweeps.STUDIES, "report"}:
        parser.error(f"no study {', '.join(sorted(unknown))}; choose from {sweeps.STUDIES}")
    if own := {option.partition("=")[0] for option in options} & {"scale", "output"}:
        parser.error(f"give {min(own)} as --{min(own)}")
    output = (arguments.output or Path("outputs/paper") / arguments.scale).expanduser()

    try:
        if studies := [study for study in sweeps.STUDIES if study in chosen]:
            sweeps.run(studies, [f"scale={arguments.scale}", f"output={output}", *options])
        from experiments.paper.report import write_report  # slow to import

        print(f"Report: {write_report(output)}")
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
