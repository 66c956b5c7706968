PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/base
	@mkdir -p out
	$(BIN)/slopewise fit examples/data/penguins.csv -t sex --drop year --drop island \
		-o out/penguins.json --report out/penguins.html
	@echo "Wrote out/penguins.json and out/penguins.html"
	$(BIN)/slopewise explore -o out/playground.html

test: .venv/dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/peers .venv/adelie/installed
	ADELIE_PYTHON=.venv/adelie/bin/python $(BIN)/python benchmarks/run.py $(ONLY)
	$(if $(ONLY),,$(BIN)/python benchmarks/accuracy.py)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/dev .venv/peers: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$(@F)]"
	@touch $@

# adelie needs a NumPy older than slopewise takes.
.venv/adelie/installed: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q adelie
	@touch $@
