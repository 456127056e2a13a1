PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
# pip compiles nothing above, so what is imported must keep its bytecode for the next process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test lint layers

demo: .venv/has-core
	$(BIN)/featuregap demo

docs: .venv/has-dev
	$(BIN)/python docs/build.py

test: .venv/has-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy featuregap_rag integrations calibrate
	$(MAKE) --no-print-directory layers

# import-linter needs the three folders nested, as they are once installed.
layers: .venv/has-dev
	rm -rf build/layers && mkdir -p build/layers
	cp -r featuregap_rag build/layers && cp -r calibrate integrations build/layers/featuregap_rag
	cd build/layers && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@
