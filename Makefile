PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
# pip compiles nothing above, so what is imported must keep its bytecode for the next process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test lint layers floors neighbours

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

# The oldest release of every dependency, under the tests that use each. It needs uv, and downloads PyTorch again.
FLOOR_TESTS := tests/core/test_exactness.py tests/core/test_languages.py \
	tests/calibrate/test_calibrate.py tests/calibrate/test_files.py tests/calibrate/test_judge.py \
	tests/calibrate/test_labelling.py tests/integrations/test_langchain_guards.py \
	tests/integrations/test_llama_index.py tests/integrations/test_server.py tests/integrations/test_telemetry.py \
	tests/integrations/test_proxy.py
floors:
	uv venv --quiet --allow-existing --python 3.11 build/floors
	uv pip compile --quiet --python build/floors --resolution lowest-direct --output-file build/floors/oldest.txt \
		--upgrade --only-binary :all: $(addprefix --extra ,langchain llama-index serve otel parquet) pyproject.toml > /dev/null
	uv pip install --quiet --python build/floors --requirement build/floors/oldest.txt --editable . \
		gguf hypothesis pytest pytest-asyncio pytest-benchmark
	OMP_NUM_THREADS=1 build/floors/bin/pytest $(FLOOR_TESTS)

# The package resolves beside others that apps often have, and holds back none of them. It needs uv.
NEIGHBOURS := 'docling>=2.155' 'crewai>=1.15.44' 'openai>=2,<3'
neighbours:
	printf '%s\n' $(NEIGHBOURS) '.[langchain,llama-index,serve,otel,parquet]' | uv pip compile --quiet --python-version 3.11 - > /dev/null

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@
