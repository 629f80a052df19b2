PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test gpu-test kill-test cluster-test lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m tuning.search --dataset demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10

gpu-test: install
	$(BIN)/pytest -m gpu tests/gpu

kill-test: install
	$(BIN)/pytest -m slow --numprocesses 2 tests/tuning

# As root, with sshd, rsync, tmux and iproute2. Its own network and process table keep `ray stop` from other Rays.
cluster-test: build/wheels/downloaded
	unshare --net --pid --fork --mount-proc --kill-child \
		sh -c 'ip link set lo up && $(BIN)/pytest -m slow tests/infra; exit'

build/wheels/downloaded: .venv/installed
	$(BIN)/pip wheel --quiet --constraint constraints.txt --wheel-dir build/wheels '.[cluster]' setuptools
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what .venv holds. Local labels such as +cpu go, so that any build of a version fits.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip | sed 's/+.*//' > constraints.txt
