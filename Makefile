# Each target sets up what it needs, in a virtual environment beside this file.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
NATIVE = pyproject.toml CMakeLists.txt src/_core.pyx $(wildcard src/kernels/*)

.PHONY: demo test test-ecosystem lint bench bench-peers clean

demo: $(VENV)/built $(VENV)/has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/built $(VENV)/has-test
	$(BIN)/python -m pytest --numprocesses=2

# The frameworks are large, so they get an environment of their own.
test-ecosystem:
	$(MAKE) VENV=.venv-ecosystem .venv-ecosystem/built .venv-ecosystem/has-ecosystem
	.venv-ecosystem/bin/python -m pytest tests/ecosystem

lint: $(VENV)/built $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint src/_core.pyx src/kernels/*.pxi
	$(BIN)/mypy

bench: $(VENV)/built
	$(BIN)/python -m bench

bench-peers:
	$(MAKE) VENV=.venv-peers .venv-peers/built .venv-peers/has-peers
	.venv-peers/bin/python -m bench --peers

clean:
	rm -rf .venv .venv-* build dist

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"

$(VENV)/built: $(NATIVE) | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable . $(BUILD_FLAGS)
	touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
