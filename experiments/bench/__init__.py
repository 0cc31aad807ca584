"""The speed benchmark: `python -m experiments.bench --help`."""
