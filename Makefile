PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
COMPILED := .venv/compiled

DEMO_INSTALLED := .venv/demo-installed
DOCS_INSTALLED := .venv/docs-installed
# With no byte-compiling, since few of the modules that torch brings are ever imported.
# Those that are must then be cached, or every process would compile them again.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo docs quick test lint ruff mypy pytest setup

demo: $(DEMO_INSTALLED)
	$(BIN)/python scripts/demo.py

docs: $(DOCS_INSTALLED)
	rm -rf build/manual
	$(BIN)/python scripts/build_manual.py build/manual

quick: $(INSTALLED)
	$(BIN)/pytest --quiet -m "not slow" tests/launcher tests/released tests/test_layers.py

# mypy uses only one core, so the tests do not wait for it.
test: ruff
	@$(MAKE) --no-print-directory --jobs 2 mypy pytest

# Four at a time even on two cores, since many tests wait on tmux, sshd or Slurm.
pytest: $(COMPILED)
	$(BIN)/pytest --numprocesses 4 --dist worksteal

lint: ruff mypy

ruff: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check

mypy: $(INSTALLED)
	$(BIN)/mypy launcher algorithms scripts

setup: $(INSTALLED)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 or later, as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(DEMO_INSTALLED) $(DOCS_INSTALLED)

# Collecting the tests caches the bytecode of all that they import. That is done once here,
# and not by four workers at once. The real run reports any error.
$(COMPILED): $(INSTALLED)
	-$(BIN)/pytest --collect-only >/dev/null
	touch $@

$(DEMO_INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[demo]'
	touch $@

$(DOCS_INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[docs]'
	touch $@

# All that needs a real GPU. KIT is a checkout of OfflineRL-Kit, the peer.
.PHONY: gpu
gpu: $(INSTALLED)
	$(BIN)/python -c "import torch; print(torch.cuda.get_device_name(), torch.__version__)"
	$(BIN)/pytest -m gpu --numprocesses 4 tests/algorithms
	$(BIN)/python benchmarks/morec_speed.py --device cuda --only updates rounds job $(if $(KIT),--kit $(KIT))
	$(BIN)/python benchmarks/devices.py
