# Every target sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Packages are compiled as they are first imported. Without this, each test process would repeat it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint test-long test-slice test-oldest example-oldest test-arm notebooks benchmarks
.PHONY: test-gpu gpu-report gpu-code api league recent-python

PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

run: $(VENV)/.base
	$(BIN)/jaxbandits run quickstart

test: $(VENV)/.dev
	$(PYTEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-long: $(VENV)/.dev $(VENV)/.benchmarks
	$(PYTEST) -m long

# The long tests in an order that the commit decides, for as many as begin within the time.
SLICE_SECONDS ?= 300
test-slice: $(VENV)/.dev
	$(PYTEST) -m long --slice=$$(git rev-parse HEAD) --slice-seconds=$(SLICE_SECONDS)

# Every package that has a lower bound in pyproject.toml is pinned to that bound.
OLDEST ?= python3.11
ON_OLDEST := PIP_CONSTRAINT=$(abspath .venv-oldest/bounds.txt) $(MAKE) VENV=.venv-oldest

.venv-oldest/bounds.txt: pyproject.toml
	$(MAKE) .venv-oldest/bin/pip VENV=.venv-oldest PYTHON=$(OLDEST)
	grep -oE '"[^"]+>=[0-9.]+"' pyproject.toml | grep -v cuda | sed -E 's/"|\[.*\]//g; s/>=/==/' > $@

test-oldest: .venv-oldest/bounds.txt
	$(ON_OLDEST) test

example-oldest: .venv-oldest/bounds.txt
	$(ON_OLDEST) .venv-oldest/.base
	.venv-oldest/bin/pip install -q pytest
	.venv-oldest/bin/pytest tests/test_docs.py

# On x86-64 Linux, with micromamba and Debian's qemu-user-static and libc6-arm64-cross.
ARM := .venv-arm
ON_ARM := qemu-aarch64-static -L /usr/aarch64-linux-gnu $(ARM)/bin/python3.13

$(ARM)/.base: pyproject.toml | $(BIN)/pip
	qemu-aarch64-static --version
	rm -rf $(ARM)
	micromamba create -q -y -p $(abspath $(ARM)) --platform linux-aarch64 -c conda-forge python=3.13
	$(BIN)/pip install -q --no-compile --target $(ARM)/packages --python-version 3.13 --only-binary :all: \
		$(foreach glibc,2014 _2_27 _2_28,--platform manylinux$(glibc)_aarch64) .
	touch $@

test-arm: $(VENV)/.base $(ARM)/.base
	$(BIN)/python -m tests.on_arm save $(ARM)/regrets.npy
	PYTHONPATH=$(ARM)/packages $(ON_ARM) -m tests.on_arm compare $(ARM)/regrets.npy

notebooks: $(VENV)/.notebooks
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute --inplace notebooks/*.ipynb

# The built-in learners' results that come with the package. Leave the machine idle: it times them.
league: $(VENV)/.base
	$(BIN)/python -m jaxbandits.leagues

benchmarks: $(VENV)/.benchmarks
	for name in six_points large engines first_plot rivals structures parts gradients scaling workers worst_case stopping field search league; do $(BIN)/python -m benchmarks.$$name || exit 1; done

# Where NVIDIA's driver is installed, a GPU that JAX cannot see is an error.
HAS_GPU := $(shell command -v nvidia-smi)
CUDA ?= cuda12
gpu-report: $(VENV)/.$(if $(HAS_GPU),$(CUDA),base)
	$(BIN)/python -m benchmarks.device $(if $(HAS_GPU),--device gpu)

test-gpu: $(VENV)/.dev $(VENV)/.$(CUDA)
	$(PYTEST) --gpu -m "long or not long" -k "not h100 and not several_gpus and not workers_take" tests/gpu

# In an environment of its own, as JAX's CUDA plugin complains wherever it finds no GPU.
gpu-code:
	$(MAKE) .venv-cross/.cross VENV=.venv-cross
	JAX_PLATFORMS=cpu .venv-cross/bin/python -m benchmarks.gpu_code
	JAX_PLATFORMS=cpu .venv-cross/bin/pytest -m long -k h100 tests/gpu

api: $(VENV)/.dev
	$(BIN)/pdoc --docformat google --output-directory build/api jaxbandits jaxbandits.adversary jaxbandits.engine jaxbandits.leagues jaxbandits.plots jaxbandits.reference

# That of the environment, if there is one already.
recent-python:
	@$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "jaxbandits needs Python 3.11 or later. Delete any $(VENV), and name one: make run PYTHON=python3.13" >&2; exit 1; }

$(BIN)/pip: | recent-python
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --no-compile -e ".[$*]"
	touch $@
