PYTHON ?= python3
BIN := .venv/bin

.PHONY: help demo test lint bench soak

help: ## List these commands
	@sed -n 's/^\([a-z]*\):.*## /make \1: /p' Makefile

demo: .venv/has-bayou ## Learn from a real stream, and score it
	$(BIN)/bayou demo $(ARGS)

test: .venv/has-extra-dev ## Run the tests, on the embedded log and on real Kafka
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/has-extra-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/has-extra-bench ## Measure Bayou beside its peers
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/has-extra-dev ## Learn through a long run of faults on real Kafka
	$(BIN)/python -m tests.soak $(ARGS)

.venv/has-bayou: pyproject.toml | $(BIN)/pip
	@echo "Installing Bayou in .venv"
	@$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/has-extra-%: pyproject.toml | $(BIN)/pip
	@echo "Installing Bayou with the extra '$*' in .venv"
	@$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ .venv/has-bayou

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Bayou needs Python 3.11 or newer. Name one: make PYTHON=python3.13 $(MAKECMDGOALS)" >&2; exit 1; }
	$(PYTHON) -m venv .venv
