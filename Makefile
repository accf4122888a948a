PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: train test lint bench reproduce install

train: .venv/installed  # make train ARGS="setup=S1"
	$(BIN)/python train.py $(ARGS)

test: .venv/installed-dev  # make test ARGS="-k sgc"
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

bench: .venv/installed-dev  # make bench ARGS="sgc"
	$(BIN)/python -m benchmarks $(ARGS)

reproduce: .venv/installed  # rewrites docs/results.md
	$(BIN)/python -m benchmarks.reproduce $(ARGS)

install: .venv/installed  # with Numba, and its loops compiled, for live instants
	$(INSTALL) --editable ".[live]"
	$(BIN)/python -c "import sgccca.methods.raylink.compiled"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dgl,hf]"
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	$(INSTALL) --no-deps trackeval==1.3.0  # it asks for a second OpenCV beside the headless one
	touch .venv/installed $@
