PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint setup

demo: $(INSTALLED)
	$(BIN)/python scripts/demo.py

# Four at a time even on two cores, since many tests wait on tmux, sshd or Slurm.
test: lint
	$(BIN)/pytest --numprocesses 4 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy launcher algorithms scripts

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
