PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-oldest test-generic docs dist lint bench

demo: .venv/.has-test
	$(BIN)/python examples/demo.py

test: .venv/.has-test
	$(BIN)/pytest $(ARGS)

# Each dependency at the lowest version that pyproject.toml allows, in an environment of its own.
test-oldest: .venv/.has-release
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip install --quiet --python build/oldest --resolution lowest-direct --editable ".[test]"
	build/oldest/bin/pytest $(ARGS)

# Kernels compiled for a CPU with no vector instructions beyond the baseline.
test-generic: .venv/.has-test
	NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES= $(BIN)/pytest tests/search tests/model_files

docs: .venv/.has-test
	$(BIN)/python docs/reference.py
	$(BIN)/python examples/picture.py

dist: .venv/.has-release
	$(BIN)/uv build

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that a target installs only what it needs, and only once.
.venv/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
