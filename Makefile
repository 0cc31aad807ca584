# Targets that run Python depend on $(VENV) and call $(PYTHON).
PYTHON := .venv/bin/python
VENV := .venv/.installed
BASE_PYTHON ?= python3
# The tested torch. Add pip's options here to take a CPU build, which saves several GB.
TORCH ?= torch==2.13.0

.PHONY: run test lint

run: $(VENV)
	$(PYTHON) -m isp.train loss=current snr=20

test: $(VENV)
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

$(PYTHON):
	$(BASE_PYTHON) -m venv .venv

$(VENV): pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install $(TORCH)
	$(PYTHON) -m pip install -e ".[dev]"
	touch $@

include $(wildcard experiments/*.mk)
