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
FLOOR_TESTS := $(addprefix tests/core/test_,exact.py model_objects.py log.py) \
	$(addprefix tests/calibrate/test_,files.py labelling.py) \
	$(addprefix tests/integrations/test_,langchain_guards.py tracing.py llama_agents.py proxy.py telemetry.py) \
	tests/core/test_checker.py::test_training_learns_its_twins_and_leaves_the_model_alone \
	tests/core/test_int8.py::test_a_reread_is_rounded_a_little_and_writing_not_at_all \
	tests/core/test_languages.py::test_numbers_are_read_by_their_value \
	tests/calibrate/test_judge.py::test_a_passing_fault_is_retried \
	tests/integrations/test_server.py::test_the_routes
floors:
	uv venv --quiet --allow-existing --python 3.11 build/floors
	uv pip compile --quiet --python build/floors --resolution lowest-direct --output-file build/floors/oldest.txt \
		--upgrade --only-binary :all: $(addprefix --extra ,langchain llama-index serve otel parquet) pyproject.toml > /dev/null
	uv pip install --quiet --python build/floors --requirement build/floors/oldest.txt --editable . \
		gguf hypothesis openai pytest pytest-asyncio pytest-benchmark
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
