# The paper's studies; see docs/paper.md. For example:
#   make paper SCALE=paper OPTIONS="trainer=gpu logger=wandb"
SCALE ?= small
OPTIONS ?=
STUDIES := table1 polygons mismatch austria undivided

.PHONY: paper $(STUDIES)

paper: $(VENV)  ## run all of the paper's studies and write their report
	$(PYTHON) -m experiments.paper --scale $(SCALE) $(OPTIONS)

$(STUDIES): $(VENV)
	$(PYTHON) -m experiments.paper $@ --scale $(SCALE) $(OPTIONS)
