# Needs only Python 3.11 or newer and make. uv is fetched if it is absent, and finds or fetches Python 3.12.
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

.PHONY: quickstart install test test-fast check format reference docs wheel pins

quickstart: .venv/.base  ## Race GRPO configs on a MuJoCo task
	$(BIN)/seedrace run tune_configs/quickstart.yaml

install: .venv/.all  ## Every extra, and the development tools

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

test-fast: install  ## No Ray, no servers
	$(BIN)/pytest --numprocesses 2 -m "not ray and not slow"

check: install
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

reference: install  ## docs/reference/ and the JSON Schema, from the code's own help
	$(BIN)/python -m tools.reference

docs: install  ## The manual as a searchable site, in site/
	$(BIN)/mkdocs build --strict

wheel: | $(UV)
	$(UV) build --wheel

pins: | $(UV)  ## The versions that resolve together with Isaac Lab
	$(UV) pip compile pyproject.toml --all-extras --universal --python-version 3.12 \
		--no-header --no-annotate --quiet --output-file constraints.txt

.venv/.base: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing into .venv. The first time, this downloads several GB."
	$(INSTALL) --editable '.[video]'
	@touch $@

.venv/.all: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) --editable '.[isaac,warp,humanoid,video,postgres,dev]'
	@touch $@ .venv/.base

# --seed gives it a pip, so that `pip install` adds to this environment once it is activated.
.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --seed .venv

# pyenv obeys .python-version here even if it lacks that version, so the bootstrap runs from outside.
# Debian's Python has pip but no venv, and some others have venv but no pip.
.uv/bin/uv:
	cd / && (python3 -m pip install --quiet --target "$(CURDIR)/.uv" uv \
		|| (python3 -m venv "$(CURDIR)/.uv" && "$(CURDIR)/.uv/bin/pip" install --quiet uv))
