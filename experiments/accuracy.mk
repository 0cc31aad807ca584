# make accuracy PUBLIC=folder TABLES="solvers hybrid"; see docs/benchmarks.md.
.PHONY: accuracy
accuracy: $(VENV)
	$(PYTHON) -m experiments.accuracy "$(or $(PUBLIC),$(error give PUBLIC=folder))" $(TABLES)
