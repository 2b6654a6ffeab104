# Each target sets up what it needs in .venv. Python 3.11 or later is all that must be there.
PYTHON ?= python3
BIN := .venv/bin
# The sweep of Go's packages takes an hour, so it is only ever run by hand. peers.py is a library.
BENCHMARKS := $(filter-out bench/go_packages.py bench/peers.py, $(wildcard bench/*.py))

# Tests start the command hundreds of times, and each start would compile it afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint bench

# The replay exits 1 for its findings, and they are what the demo is there to show.
demo: .venv/.product
	$(BIN)/brklab replay arena-doubling guest/examples/out-of-memory.calls; test $$? -eq 1

test: .venv/.tools
	$(BIN)/pytest -n auto -m "not slow"

test-slow: .venv/.tools
	$(BIN)/pytest -n auto -m slow

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A benchmark whose peer is not installed does not keep the others from running.
bench: .venv/.tools
	@status=0; for script in $(BENCHMARKS); do \
		printf '\n%s\n' $$script; $(BIN)/python $$script || status=1; \
	done; exit $$status

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.product
