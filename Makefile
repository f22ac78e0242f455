# Each target sets up what it needs in .venv. PYTHON picks the interpreter; ARGS goes to the tool.

NEW_ENOUGH = -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for each in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$each $(NEW_ENOUGH) 2>/dev/null && echo $$each && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# The kernels are compiled, so a change to one needs the install again.
INSTALL_INPUTS := pyproject.toml setup.py constraints.txt \
	$(wildcard speculapro/*/kernel/*.py speculapro/*/kernel/*.pxd speculapro/*/kernel/*.pyx)

# Containers often set it, and each of the tests' many processes would then compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo console install test test-apache test-browser test-long test-packages chaos lint format loadtest wheel clean

demo: .venv/product
	@$(BIN)/speculapro demo $(ARGS)

console: .venv/product
	@$(BIN)/speculapro demo --serve $(ARGS)

install: .venv/product

test: .venv/tools
	$(PYTEST) -m "not slow and not browser" $(ARGS)

test-apache: .venv/tools
	SP_TEST_KAFKA=apache $(PYTEST) -m "(kafka or slow) and not browser" $(ARGS)

# One process, since the tests share one demo.
test-browser: .venv/tools
	$(BIN)/pytest tests/browser $(ARGS)

# Those two in one run, so that no core idles beside the browser.
test-long: .venv/tools
	SP_TEST_KAFKA=apache $(PYTEST) -m "kafka or slow or browser" $(ARGS)

test-packages: test-package-git test-package-wheel

test-package-%: | $(BIN)/pip
	.ci/packages $(BIN)/python $*

chaos: .venv/tools
	$(BIN)/python -m tests.chaos $(ARGS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/tools
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

loadtest: .venv/tools
	$(BIN)/python -m loadtest $(ARGS)

wheel: .venv/tools
	$(BIN)/python -m build

clean:
	rm -rf .venv build dist *.egg-info speculapro/*/kernel/*.so

.venv/product: $(INSTALL_INPUTS) | $(BIN)/pip
	@echo "Installing SpeculaPro into .venv" >&2
	@$(INSTALL) --editable .
	@touch $@

.venv/tools: $(INSTALL_INPUTS) | $(BIN)/pip
	@echo "Installing SpeculaPro and its development tools into .venv" >&2
	@$(INSTALL) --editable ".[dev,loadtest]"
	@touch $@ .venv/product

# Debian and Ubuntu ship Python without the part of venv that installs pip.
$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed; name one with PYTHON=" >&2; exit 1; }
	@$(PYTHON) -m venv .venv >/dev/null 2>&1 \
		|| { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; } \
		|| { echo "Cannot make a virtual environment; install python3-venv" >&2; exit 1; }
