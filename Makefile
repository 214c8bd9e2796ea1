PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := .venv-uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode --constraint constraints.txt
PYTEST := pytest -q -n 2 --dist loadfile

.PHONY: demo test test-wheel lint bench clean

demo: $(VENV)/.installed  ## Run the flights job as a Prefect flow
	$(BIN)/regpipe run data/flights.toml

test: $(VENV)/.installed-dev  ## Run the tests
	$(BIN)/$(PYTEST)

# The checkout stays off the module path, so that what runs is the wheel.
test-wheel: | $(UV)  ## Install the wheel on Python 3.15; run the flights job, and the tests that need no pyfixest
	rm -rf build dist
	$(UV) build --quiet --wheel --python 3.15
	$(UV) venv --quiet --clear --python 3.15 .venv-wheel
	$(INSTALL) --python .venv-wheel dist/*.whl
	.venv-wheel/bin/regpipe run data/flights.toml
	$(INSTALL) --python .venv-wheel "$$(echo dist/*.whl)[dev]"
	PYTHONSAFEPATH=1 .venv-wheel/bin/$(PYTEST) -o pythonpath=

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
	rm -rf $(VENV) .venv-* .minio out build dist *.egg-info benchmarks/data

# From outside the clone, where pyenv would obey .python-version whether or not it has that version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/pip install --quiet --constraint constraints.txt uv

# uv finds or fetches the Python that .python-version names.
$(VENV)/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(INSTALL) --python $(VENV) --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(INSTALL) --python $(VENV) --editable '.[$*]'
	@touch $@
