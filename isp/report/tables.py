"""Tables as files."""

from pathlib import Path

import pandas as pd

from isp.files import write_bytes

LATEX_SIGNS = {"±": r"$\pm$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}"}


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    write_bytes(path, safe.to_csv(index=False).encode())


def write_latex(path: Path, table: pd.DataFrame) -> None:
    """A `tabular` for the booktabs package. Text stays text, whatever LaTeX would make of it."""
    latex = table.to_latex(index=False, escape=True, na_rep="", float_format="{:.3f}".format)
    # pandas lets these through: they would print as other signs, or pass as the row end's option.
    for sign, command in LATEX_SIGNS.items():
        latex = latex.replace(sign, command)
    write_bytes(path, latex.encode())
