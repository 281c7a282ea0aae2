PYTHON ?= $(shell command -v python3.15 || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
# Apart from rankscope's own environment, where mpi4py would prefer it to any other MPI.
MPICH := $(VENV)/mpich

.PHONY: demo test lint build clean

demo: build $(MPICH)/bin/mpiexec
	$(BIN)/rankscope replay examples/halo.txt
	PATH="$(abspath $(MPICH))/bin:$$PATH" $(BIN)/python examples/demo.py

test: build $(VENV)/test.stamp
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/lint.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Recompiles the modules that changed since the last build.
build: $(VENV)/install.stamp
	@$(BIN)/python setup.py --quiet build_ext --inplace
	@$(BIN)/python -m compileall -q src

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "rankscope needs Python 3.15 or later. Name one with:  make PYTHON=/path/to/python")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip "setuptools>=84" "Cython>=3.3.2"

$(VENV)/install.stamp: pyproject.toml | $(BIN)/python
	@echo "Compiling rankscope; this takes a few minutes, once."
	$(BIN)/python setup.py --quiet build_ext --inplace
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable .
	@touch $@

$(MPICH)/bin/mpiexec: | $(BIN)/python
	$(PYTHON) -m venv $(MPICH)
	$(MPICH)/bin/python -m pip install --quiet --disable-pip-version-check mpich

$(VENV)/%.stamp: $(VENV)/install.stamp
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable ".[$*]"
	@touch $@

clean:
	rm -rf $(VENV) build src/*.egg-info
	find src -name '*.so' -delete
