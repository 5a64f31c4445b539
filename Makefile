PYTHON ?= python3
BIN := .venv/bin
# Without precompiled bytecode, every run compiles the sources again where PYTHONDONTWRITEBYTECODE is set.
COMPILE := $(BIN)/python -m compileall -q dispatch hexcommon learning simulator stationarity
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: demo test test-long lint

demo: .venv/installed
	$(BIN)/dispatch compare demo

test: .venv/installed-dev
	$(PYTEST) -m "not long"

test-long: .venv/installed-dev
	$(PYTEST) -m long

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	$(COMPILE)
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	$(COMPILE)
	touch $@ .venv/installed
