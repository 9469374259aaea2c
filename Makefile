PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# MLX's Linux build multiplies matrices about 70 times as fast when OpenBLAS is preloaded.
OPENBLAS := $(firstword $(wildcard /usr/lib/*/libopenblas.so.0))
PYTEST := $(if $(OPENBLAS),LD_PRELOAD=$(OPENBLAS) )$(BIN)/python -m pytest

.PHONY: demo test check-model lint bench

demo: $(VENV)/.installed
	$(BIN)/pcd run configs/fraud.toml < configs/samples/fraud/account_takeover.txt

test: $(VENV)/.installed-test
	$(PYTEST) $(ARGS)

check-model: $(VENV)/.installed
	$(BIN)/python -m tests.check_model $(ARGS)

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# No OpenBLAS here: preloading it could also replace torch's own matrix multiplies.
bench: $(VENV)/.installed-bench
	$(BIN)/python -m pytest benchmarks --benchmark-quiet --chart=docs/speed.svg $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
