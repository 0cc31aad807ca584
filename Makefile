# Targets that run Python depend on $(VENV) and call $(PYTHON).
PYTHON := .venv/bin/python
VENV := .venv/.installed
BASE_PYTHON ?= python$(shell cat .python-version)
# The tested torch. Add pip's options here to take a CPU build, which saves several GB.
TORCH ?= torch==2.16.0

PYTEST ?= -n auto --maxprocesses 4 --dist loadfile
# Tests run side by side. The few that start more threads must not spin while they wait for a core.
SHARING := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive

.PHONY: run test lint lowest docs pictures

run: $(VENV)
	$(PYTHON) -m isp.train loss=current snr=20

test: $(VENV)
	$(SHARING) $(PYTHON) -m pytest $(PYTEST)

lint: $(VENV)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

# The reference of the public API; open build/reference/index.html.
docs: $(VENV)
	$(PYTHON) docs/reference.py build/reference

# Runs the tutorials, and keeps the pictures that they draw.
pictures: $(VENV)
	ISP_REDRAW=1 OMP_NUM_THREADS=1 $(PYTHON) -m pytest tests/test_docs.py -k "examples and tutorials"

# The tests, in an environment of their own with the lowest versions that pyproject.toml allows.
lowest: $(VENV)
	$(PYTHON) -m uv venv --clear --python $(PYTHON) .venv-lowest
	$(PYTHON) -m uv pip install --python .venv-lowest --resolution lowest-direct -e ".[test]"
	$(SHARING) .venv-lowest/bin/python -m pytest $(PYTEST)

$(PYTHON):
	$(BASE_PYTHON) -m venv .venv

$(VENV): pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install $(TORCH)
	$(PYTHON) -m pip install -e ".[dev]"
	touch $@

include $(wildcard experiments/*.mk)
