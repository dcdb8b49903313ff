# Needs only Python 3.11 or later. The first use of a target installs what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# Byte-compiling every dependency takes longer than installing it, and most of that code is never imported.
INSTALL = $(BIN)/python -m pip install --disable-pip-version-check --no-compile --editable
# Containers often set this, and every process would then compile all its imports again.
unexport PYTHONDONTWRITEBYTECODE
# NumPy's BLAS would start a thread for every core in each of the two workers.
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1 \
	$(BIN)/python -m pytest -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: help lab test browser torch torch-tests quick fuzz lint notebooks

help:
	@echo "make lab        open the tour in JupyterLab"
	@echo "make test       run all the tests but the browser's and PyTorch's"
	@echo "make browser    use the widgets in JupyterLab, through Chromium and Firefox"
	@echo "make torch      install PyTorch, timm and transformers, and run the tests that need them"
	@echo "make quick      run all but the slow tests"
	@echo "make fuzz       damage models and grow random graphs, for some minutes"
	@echo "make lint       check style, types and the layers of imports; needs Node.js for the scripts"
	@echo "make notebooks  run the notebooks and save their pictures"
	@echo 'lab, test, browser, torch, quick and fuzz pass on ARGS, as in: make test ARGS="-k resize"'

lab: $(VENV)/installed
	$(BIN)/workbench lab -- $(ARGS)

test: $(VENV)/installed-test
	$(PYTEST) --ignore tests/browser --ignore tests/pytorch $(ARGS)

# In one process, since they share a server, a kernel and a browser.
browser: $(VENV)/installed-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest tests/browser $(ARGS)

# In an environment of its own: PyTorch is 6 GB, and it fixes other versions of NVIDIA's libraries than `test` has.
torch:
	$(MAKE) --no-print-directory VENV=$(VENV)/torch torch-tests

torch-tests: $(VENV)/installed-torch
	$(PYTEST) tests/pytorch $(ARGS)

quick: $(VENV)/installed-test
	$(PYTEST) -m "not slow" --ignore tests/pytorch $(ARGS)

fuzz: $(VENV)/installed-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.robustness.fuzz $(ARGS)

lint: $(VENV)/installed-test node_modules/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

notebooks: $(VENV)/installed
	$(BIN)/python scripts/refresh_notebooks.py notebooks/[0-9]*.ipynb

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("nn-workbench needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/installed-test: pyproject.toml | $(BIN)/pip
	$(INSTALL) ".[test,lint]"
	@touch $@ $(VENV)/installed

$(VENV)/installed-torch: pyproject.toml | $(BIN)/pip
	$(INSTALL) ".[torch,torch-test]"
	@touch $@

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	@touch $@
