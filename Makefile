PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Triton is large, so the demo installs it only where there is an NVIDIA GPU.
DEMO_EXTRAS := $(if $(shell command -v nvidia-smi),[cuda])
# The tests use PyTorch only on the CPU. It is installed first, so that our Triton replaces any that it brings.
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py
	$(BIN)/dragon-iree build --checkpoint examples/bdh-3m.safetensors --layers 6 --context 512 --modules-only -o out/model
	$(BIN)/dragon-iree generate out/model --prompt 'ROMEO:' --temperature 0.7 --seed 0

test: $(VENV)/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/.dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror dragon_iree/export/*/*.[ch] tests/c/*
	npm run --silent lint

node_modules/.installed: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(DEMO_EXTRAS)'
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv $(TORCH)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[cuda,serve,tokenizers,dev]'
	touch $@
