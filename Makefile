PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench clean

demo: $(VENV)/.installed  ## Run the flights job as a Prefect flow
	$(BIN)/regpipe run data/flights.toml

test: $(VENV)/.installed-dev  ## Run the tests
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/.installed-dev  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The two variables pin OpenBLAS to an old kernel on some machines, which would slow every contestant.
bench: $(VENV)/.installed-bench  ## Time regpipe beside its peers; ARGS="narrow mid" picks workloads
	$(BIN)/python -m compileall -q regpipe flows
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) out build *.egg-info benchmarks/data

# uv installs several times as fast as pip.
$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt uv

INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[$*]'
	@touch $@
