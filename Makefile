# The newest Python for which every extra has a build. Ray has none for 3.15.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# llama.cpp is compiled from source. These parts of it are not used.
export CMAKE_ARGS ?= -DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF -DLLAMA_OPENSSL=OFF

.PHONY: demo test test-fast lint setup

demo: .venv/demo-installed
	$(BIN)/evalkit run examples/demo.yaml --out demo

test: setup
	$(BIN)/python -m pytest --numprocesses 2

test-fast: setup
	$(BIN)/python -m pytest --numprocesses 2 -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/all-installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[hf]'
	touch $@

.venv/all-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[hf,gguf,suites,parquet,ray,dev]'
	touch $@ .venv/demo-installed
