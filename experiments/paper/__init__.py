"""The paper's studies and their report: `python -m experiments.paper --help`."""
