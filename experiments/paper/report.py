"""One self-contained HTML page, with its tables also as CSV and LaTeX, and its figures as PDF."""

from base64 import b64encode
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure

from experiments.paper import figures, tables
from experiments.paper.claims import judge
from experiments.paper.results import CLASSICAL, MISMATCHED, NETWORKS, UNDIVIDED, NotRun, Results
from isp.files import write_bytes
from isp.report.comparison import readable, write_comparison
from isp.report.figures import save_figure
from isp.report.tables import write_csv, write_latex

SOLVERS = (*CLASSICAL, *NETWORKS)
PRINT_DPI = 150
table = partial(tables.statistics, reference=NETWORKS[0])

# What each table or figure is called, and how it is made from the results.
CONTENTS = {
    "table1": partial(table, scenes="digits", methods=SOLVERS),
    "fig3": partial(figures.examples, scenes="digits", methods=SOLVERS),
    "polygons": partial(table, scenes="polygons", methods=SOLVERS),
    "fig4": partial(figures.examples, scenes="polygons", methods=SOLVERS),
    "error_by_contrast": figures.error_by_contrast,
    "mismatch": partial(table, scenes="digits", methods=MISMATCHED, reference=MISMATCHED[0]),
    "fig5": partial(figures.examples, scenes="digits", methods=MISMATCHED),
    "error_by_snr": figures.error_by_snr,
    "austria": tables.austria_parts,
    "fig6": figures.austria,
    "undivided": partial(table, scenes="digits", methods=(*NETWORKS, *UNDIVIDED)),
}


def write_report(output: Path) -> Path:
    """Report on the jobs that have finished under `output`, and return the page's path."""
    results, folder = Results(output), output / "report"
    items: dict[str, pd.DataFrame | Figure] = {}
    if not results.rehearsal:
        items["verdicts"], items["comparisons"] = judge(results)
    for name, make in CONTENTS.items():
        with suppress(NotRun):
            items[name] = make(results)  # type: ignore[operator]
    shown = {name: _save(item, folder / name) for name, item in items.items()}
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = templates.get_template("report.html").render(items=shown, results=results)
    write_bytes(folder / "index.html", page.encode())
    return folder / "index.html"


def _save(item: pd.DataFrame | Figure, stem: Path) -> dict[str, str]:
    """Write an item's own files, and return what the page needs of it."""
    if isinstance(item, Figure):
        for suffix in (".pdf", ".png"):
            save_figure(item, stem.with_suffix(suffix), PRINT_DPI)
        return {"png": b64encode(stem.with_suffix(".png").read_bytes()).decode()}
    if "reference" in item:
        write_comparison(stem, item, spread=True)
        item = readable(item)
    else:
        write_csv(stem.with_suffix(".csv"), item)
        write_latex(stem.with_suffix(".tex"), item)
    return {"table": item.to_html(border=0, index=False, na_rep="", float_format="{:.3f}".format)}
