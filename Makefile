VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: install demo test gpu-test kill-test cluster-test lint constraints

install: .venv/installed

$(BIN)/python$(VERSION):
	@$(PYTHON) --version | grep -qF ' $(VERSION).' || { echo 'Python $(VERSION) is needed: make PYTHON=/path/to/it' >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/installed: $(BIN)/python$(VERSION) pyproject.toml constraints.txt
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

# Pins what .venv holds. Local labels such as +cpu go, and CUDA's libraries, so that any build of torch fits.
constraints:
	$(BIN)/pip list --format freeze --exclude-editable --exclude pip | sed -E 's/\+.*//; /^(nvidia-|cuda-|triton=)/d' > constraints.txt
