# Each target sets up what it needs. uv makes .venv with the Python that .python-version names.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: quickstart test lint reference

quickstart: .venv/installed
	$(BIN)/kdkit run quickstart

test: .venv/installed-dev
	$(BIN)/python -m pytest -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed
	$(BIN)/python docs/make_reference.py

# Outside the checkout, because a version manager's python3 fails here if it lacks the version in .python-version.
.uv/bin/uv:
	cd / && $(PYTHON) -m pip install --quiet --target "$(CURDIR)/.uv" uv || \
	{ echo "$(PYTHON) could not install uv. Install uv, or pip for $(PYTHON), and run make again." >&2; exit 1; }

.venv/pyvenv.cfg: .python-version | $(filter .uv/%,$(UV))
	"$(UV)" venv --clear --seed .venv

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	"$(UV)" pip install --python .venv --compile-bytecode --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/pyvenv.cfg
	"$(UV)" pip install --python .venv --compile-bytecode --editable ".[dev]"
	touch $@
