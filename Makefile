VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= py
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
PYTEST := -m pytest -q -n auto --dist loadfile
# These take long and test only the text of SQL, so one stage is enough.
WITHOUT_WAREHOUSES := --ignore tests/export/test_spark.py --ignore tests/export/test_warehouses.py

.PHONY: demo test test-bounds lint docs bench bench-quick

demo: $(VENV)/has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test
	$(BIN)/python $(PYTEST)

# Kernels check no index unless asked to.
test-bounds: $(VENV)/has-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python $(PYTEST) -m "not processes" \
		--ignore tests/distributed $(WITHOUT_WAREHOUSES)

lint: $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning fails it, such as a broken link or anchor, or a page that the README does not list.
docs: $(VENV)/has-docs
	rm -rf build/docs
	mkdir -p build/docs/source
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site build/docs/source build/docs/html
	@echo "Open build/docs/html/index.html"

bench: $(VENV)/has-bench
	$(BIN)/python -m bench $(ROWS)

bench-quick: $(VENV)/has-bench
	$(BIN)/python -m bench --quick

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[$*]"
	touch $@

include .ci/platforms.mk
