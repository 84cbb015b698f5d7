# Each target makes the virtual environment that it needs.
PYTHON ?= python3
METADATA := pyproject.toml setup.py
COMPILED := $(wildcard csrc/*) $(shell find src -name '*.pyx' -o -name '*.pxd' -o -name '*.h')
CYTHON = $(shell find src examples -name '*.pyx' -o -name '*.pxd')
STUBBED = $(subst /,.,$(patsubst src/%.pyi,%,$(shell find src -name '*.pyi')))
# A stub declares only what Python code uses, and mypy reports the use of anything else.
STUBTEST := --mypy-config-file pyproject.toml --ignore-missing-stub --ignore-disjoint-bases
# Each file's tests stay in one process, so that they share their fixtures.
PARALLEL := -n logical --maxprocesses 4 --dist loadfile

.PHONY: demo test lint bench clean

demo: .venv-demo/installed
	.venv-demo/bin/widemargin demo

test: .venv-test/installed
	.venv-test/bin/python -m pytest $(or $(ARGS),$(PARALLEL))

lint: .venv-test/installed .venv-test/linters
	. .venv-test/bin/activate && ruff check && ruff format --check && cython-lint $(CYTHON) && mypy
	.venv-test/bin/lint-imports --no-cache
	.venv-test/bin/stubtest $(STUBTEST) $(STUBBED)

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(or $(ARGS),run --cut-off)

clean:
	rm -rf build dist .venv-demo .venv-test .venv-bench src/*.egg-info
	find src -name '*.so' -delete

.venv-test/installed: EXTRA := [test]
.venv-bench/installed: EXTRA := [bench]
.venv-%/installed: $(METADATA) $(COMPILED)
	@echo "Installing the dependencies in $(@D), and compiling widemargin's Cython and C."
	@echo "That takes a minute or two on two cores, and pip prints nothing meanwhile."
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.$(EXTRA)'
	touch $@

.venv-test/linters: pyproject.toml | .venv-test/installed
	@echo "Installing the linters in $(@D)."
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet --group lint
	touch $@
