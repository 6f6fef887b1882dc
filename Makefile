PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint docs

demo: $(VENV)/render.installed
	rm -rf runs/demo
	$(BIN)/trimtab train Pendulum-v1 --out runs/demo
	$(BIN)/trimtab play runs/demo --gif runs/demo/policy.gif

test: $(VENV)/dev.installed
	$(BIN)/pytest -n 2 -m "not extras"

test-all: $(VENV)/dev-all.installed
	$(BIN)/pytest -n 2 -m extras

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/dev.installed
	$(BIN)/python docs/generate.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/%.installed
$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
