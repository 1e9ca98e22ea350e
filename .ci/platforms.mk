# Other CPUs, systems and versions: see docs/platforms.md. All that is installed goes under $(OTHER).
OTHER := $(VENV)/platforms
UV := $(BIN)/uv --quiet
LEVELS := sve neon avx2 sse2
NEWEST_PYTHON := 3.14
OLDER_NUMBAS := 0.62 0.63 0.64 0.65 0.66 0.67
# These test treeforge's own arithmetic, for which the cross-check stands in.
LIBRARY_TESTS := --ignore tests/bench --ignore tests/learn --ignore tests/test_stress.py \
	--ignore tests/estimators/test_classic.py --ignore tests/tuning/test_search.py $(WITHOUT_WAREHOUSES)
WINDOWS_TESTS := tests/test_platforms.py tests/data/test_files.py tests/model/test_file.py \
	tests/model/test_frozen.py tests/cli --ignore tests/cli/test_cluster.py
WINE := .ci/wine $(OTHER)/windows
SAME_BITS = -m tests.cross_check | diff --strip-trailing-cr $(OTHER)/digests.txt -

.PHONY: environments cross-check test-newest test-lowest test-numbas test-windows

environments: $(OTHER)/has-arm $(OTHER)/has-newest $(OTHER)/has-lowest $(OTHER)/has-windows

cross-check: $(LEVELS:%=cross-check-%)

cross-check-%: $(OTHER)/has-arm $(OTHER)/digests.txt
	.ci/cross-check $(VENV) $(OTHER)/arm $*

test-newest test-lowest: test-%: $(OTHER)/has-% $(OTHER)/digests.txt
	$(OTHER)/$*/bin/python $(PYTEST) $(LIBRARY_TESTS)
	$(OTHER)/$*/bin/python $(SAME_BITS)

test-windows: $(OTHER)/has-windows $(OTHER)/digests.txt
	$(WINE) python $(SAME_BITS)
	$(WINE) python -m pytest -q -p no:cacheprovider $(WINDOWS_TESTS)

test-numbas: $(OLDER_NUMBAS:%=test-numba-%)

test-numba-%: $(OTHER)/digests.txt
	$(UV) venv --clear --python $(BIN)/python $(OTHER)/numba-$*
	$(UV) pip install --python $(OTHER)/numba-$* --editable . pytest "numba~=$*.0"
	$(OTHER)/numba-$*/bin/python -m pytest -q -m "not processes" tests/jit
	$(OTHER)/numba-$*/bin/python $(SAME_BITS)

$(OTHER)/digests.txt: $(VENV)/has-test tests/cross_check.py $(shell find treeforge -name '*.py')
	mkdir -p $(OTHER)
	$(BIN)/python -m tests.cross_check >$@.part
	mv $@.part $@

$(OTHER)/has-arm: $(VENV)/has-test .ci/arm-python
	.ci/arm-python $(VENV) $(OTHER)/arm
	touch $@

$(OTHER)/has-windows: $(VENV)/has-test .ci/windows-python
	.ci/windows-python $(VENV) $(OTHER)/windows
	touch $@

$(OTHER)/has-newest: $(VENV)/has-test
	@command -v micromamba >/dev/null || { echo "This needs micromamba on PATH." >&2; exit 1; }
	rm -rf $(OTHER)/python $(OTHER)/newest
	micromamba create --quiet --yes --prefix $(abspath $(OTHER)/python) \
		--override-channels --channel conda-forge python=$(NEWEST_PYTHON)
	$(UV) venv --python $(OTHER)/python/bin/python $(OTHER)/newest
	$(UV) pip install --python $(OTHER)/newest --editable ".[test]"
	touch $@

# Each range of treeforge's own and of its extras for users, at its lower end.
$(OTHER)/has-lowest: $(VENV)/has-test
	$(UV) venv --clear --python $(BIN)/python $(OTHER)/lowest
	$(UV) pip compile --python $(OTHER)/lowest --resolution lowest-direct --no-deps pyproject.toml \
		--extra plot --extra onnx --extra dask --output-file $(OTHER)/lowest/versions.txt
	$(UV) pip install --python $(OTHER)/lowest --constraints $(OTHER)/lowest/versions.txt \
		--editable ".[test]"
	touch $@
