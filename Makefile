PYTHON ?= python3
# To work in an environment that you already have: make train VENV=$CONDA_PREFIX
VENV ?= .venv
# What pip gets if the environment has no torch. A torch that is already there stays.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: train test lint docs bench gpu-check reproduce install

train: $(VENV)/installed  # make train ARGS="setup=S1"
	$(BIN)/python train.py $(ARGS)

test: $(VENV)/installed-dev  # make test ARGS="-k sgc"
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

docs: $(VENV)/installed-dev  # rewrites docs/reference, builds build/site and checks its links
	$(BIN)/python docs/reference/generate.py
	$(BIN)/python -m mkdocs build --strict

bench: $(VENV)/installed-dev  # make bench ARGS="sgc"
	$(BIN)/python -m benchmarks $(ARGS)

gpu-check: $(VENV)/installed-dev  # the CUDA tests, and a short run on the GPU and on the CPU
	$(BIN)/python -m benchmarks.gpu_check

reproduce: $(VENV)/installed  # rewrites docs/results.md
	$(BIN)/python -m benchmarks.reproduce $(ARGS)

install: $(VENV)/installed  # with the loops for live instants compiled too
	$(BIN)/python -c "import sgccca.methods.raylink.compiled"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-torch: | $(BIN)/python
	$(BIN)/python -m pip show --quiet torch 2>/dev/null || $(INSTALL) $(TORCH)
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt | $(VENV)/has-torch
	$(INSTALL) --editable ".[dgl,hf]"
	$(BIN)/python -m sgccca.tracking
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(VENV)/has-torch
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps trackeval==1.3.0  # it asks for a second OpenCV beside the headless one
	$(BIN)/python -m sgccca.tracking
	touch $(VENV)/installed $@
