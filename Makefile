PYTHON ?= python3
BIN := .venv/bin

# Tests of one file share clusters and the names of clusters, so a file stays with one worker.
TWO_WORKERS := --numprocesses=2 --dist=loadfile --no-loadscope-reorder

.PHONY: test test-unit test-slow test-guest conformance lint format docs demo bench

test: lint
	$(BIN)/pytest -m "alone and not slow"
	$(BIN)/pytest -m "not alone and not slow" $(TWO_WORKERS) --durations=10

test-unit: .venv/installed
	$(BIN)/pytest -m "not (cluster or downloads or root or go or slow)" $(TWO_WORKERS)

test-slow: .venv/installed
	$(BIN)/pytest -m "slow and alone" || test $$? = 5  # 5 says that there are none.
	$(BIN)/pytest -m "slow and not alone" $(TWO_WORKERS) --durations=0 --durations-min=30

test-guest: .venv/installed
	$(BIN)/pytest -m slow --durations=0 --durations-min=30 tests/test_guest.py tests/test_guest_devices.py tests/testing/test_cgroup_v2.py

conformance: .venv/installed
	PYTHONPATH=hack $(BIN)/python -m conformance $(value ARGS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

docs: .venv/installed
	$(BIN)/python hack/command_reference.py

bench: .venv/installed
	$(BIN)/python benchmarks/start --chart docs/explanation/start.svg
	$(BIN)/python benchmarks/scale

demo: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" anykube test -f examples/whereami/anykube.yaml -k 1.22,1.34

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
