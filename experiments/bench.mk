# `make bench` runs every section. Choose some with BENCH="digit full", or give BENCH=--thorough.
# PUBLIC=folder adds the sections on measured data.
PEERS ?= .venv-peers
PEERS_TORCH ?= torch==2.16.0

.PHONY: bench gpu
bench: $(VENV) $(PEERS)/.installed
	$(PYTHON) -m experiments.bench --peers $(PEERS)/bin/python $(if $(PUBLIC),--public "$(PUBLIC)") $(BENCH)

# The CUDA tests, a paper training and the simulator on this machine's GPU, as one table.
gpu: $(VENV)
	$(PYTHON) -m experiments.bench gpu $(BENCH)

# The peers are no dependency of isp, and eispy2d is under the GPL: they are only called.
$(PEERS)/.installed: | $(VENV)
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install "$(PEERS_TORCH)" deepinv==0.5.0 eispy2d==1.0.17
	touch $@
