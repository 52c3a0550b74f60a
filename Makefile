PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
QUICK := not (peers or triton or processes or manual or wheel)

.PHONY: install demo wheel lint peers docs benchmarks
.PHONY: test test-peers test-triton test-processes test-manual test-wheel

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@

# torch-scatter is compiled against the installed torch: it needs a C++ compiler and some minutes.
.venv/peers-installed: .venv/installed
	$(PIP) --editable '.[peers]' setuptools wheel
	$(PIP) --no-build-isolation torch-scatter
	touch $@

.venv/triton-installed: .venv/installed
	$(PIP) --editable '.[triton]'
	touch $@

install: .venv/installed

peers: .venv/peers-installed

demo: install
	$(BIN)/graphtraj demo

# The wheel is made from the sdist, so nothing that an earlier build left behind gets into it.
wheel: install
	$(BIN)/python -m build

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m '$(QUICK)'

test-peers: peers
	$(BIN)/python -m pytest -m peers

# In Triton's interpreter, which needs no GPU. With one, run `pytest tests/gpu tests/ops tests/nn`.
test-triton: .venv/triton-installed
	TRITON_INTERPRET=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 tests/gpu

test-processes: install
	$(BIN)/python -m pytest -m processes

test-manual: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 -m manual

test-wheel: install
	$(BIN)/python -m pytest -m wheel tests/install

docs: install
	$(BIN)/mkdocs build --strict

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: peers
	$(BIN)/python -m benchmarks.sweep
	$(BIN)/python -m benchmarks.aggregations
	$(BIN)/python -m benchmarks.scatter
	$(BIN)/python -m benchmarks.layers
	$(BIN)/python -m benchmarks.social
	$(BIN)/python -m benchmarks.predrnn
