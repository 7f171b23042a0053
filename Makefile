# Needs only Python 3.11 or later, make and git. Everything else is installed under this folder
# or in the user's cache, but for what `browser` may take from the system's packages.
PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv
# Most end-to-end tests wait on a control plane rather than compute, so there is one worker more than cores.
WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(os.cpu_count() + 1, 6))")

# No tool may look for credentials or updates beyond this machine.
export AWS_EC2_METADATA_DISABLED := true
export CHECKPOINT_DISABLE := 1

.DEFAULT_GOAL := help
.PHONY: help setup browser demo test lint format docs bench soak fuzz

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /|/' | awk -F'|' '{printf "%-12s %s\n", $$1, $$2}'

setup: .venv/.synced ## Create .venv with the locked dependencies

browser: setup ## Install Chromium for the dashboard's tests, unless it or Chrome is here
	$(BIN)/python -m scripts.browser

demo: setup ## Watch moksu scale a local control plane with simulated nodes
	$(BIN)/moksu demo

test: lint browser ## Lint, check types and imports, and run the tests
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

lint: setup ## Lint, and check formatting, types and imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup ## Format the code
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

docs: setup ## Rewrite the pages that are generated from the code
	$(BIN)/python -m scripts.write_reference

bench: setup ## Benchmark the planner; ARGS="--cases DIR --catalog FILE" takes other cases
	$(BIN)/python -m benchmarks.planner $(ARGS)

soak: setup ## Run 5,000 seeded fault runs
	$(BIN)/python -m tests.faults.soak --seeds 5000

fuzz: setup ## Fuzz one reader for ten minutes; docs/reliability.md lists each TARGET
	$(UV) run --frozen --with atheris python -m fuzz $(TARGET)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check uv

.venv/.synced: pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --quiet --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')"
	@touch $@

include deploy/deploy.mk
