# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Packages are compiled as they are first imported. Without this, each test process would repeat it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint test-long test-oldest test-newest notebooks benchmarks gpu-report gpu-code api

run: $(VENV)/.base
	$(BIN)/jaxbandits run quickstart

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-long: $(VENV)/.dev $(VENV)/.benchmarks
	$(BIN)/pytest -m long

# Pins every package that has a lower bound in pyproject.toml to that bound.
test-oldest:
	$(MAKE) .venv-oldest/bin/pip VENV=.venv-oldest
	grep -oE '"[^"]+>=[0-9.]+"' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > .venv-oldest/bounds.txt
	PIP_CONSTRAINT=$(abspath .venv-oldest/bounds.txt) $(MAKE) test VENV=.venv-oldest

# Set NEWEST to another interpreter, such as python3.13, to try that one.
NEWEST ?= python3.12
test-newest:
	$(MAKE) .venv-newest/.dev PYTHON=$(NEWEST) VENV=.venv-newest
	.venv-newest/bin/pip install -q --upgrade --upgrade-strategy eager -e ".[dev]"
	$(MAKE) test VENV=.venv-newest

notebooks: $(VENV)/.notebooks
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute --inplace notebooks/*.ipynb

benchmarks: $(VENV)/.benchmarks
	for name in six_points rivals structures parts scaling workers worst_case; do $(BIN)/python -m benchmarks.$$name || exit 1; done

# Where NVIDIA's driver is installed, a GPU that JAX cannot see is an error.
HAS_GPU := $(shell command -v nvidia-smi)
gpu-report: $(VENV)/.$(if $(HAS_GPU),cuda,base)
	$(BIN)/python -m benchmarks.device $(if $(HAS_GPU),--device gpu)

# In an environment of its own, as JAX's CUDA plugin complains wherever it finds no GPU.
gpu-code:
	$(MAKE) .venv-cross/.cross VENV=.venv-cross
	JAX_PLATFORMS=cpu .venv-cross/bin/python -m benchmarks.gpu_code
	JAX_PLATFORMS=cpu .venv-cross/bin/pytest -m long -k h100 tests/gpu

api: $(VENV)/.dev
	$(BIN)/pdoc --docformat google --output-directory build/api jaxbandits jaxbandits.adversary jaxbandits.engine jaxbandits.plots jaxbandits.reference

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --no-compile -e ".[$*]"
	touch $@
