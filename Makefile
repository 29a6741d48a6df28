PYTHON ?= python3
BIN := .venv/bin
TESTS ?= not outside and not slow
BENCHMARKS ?= table formation serve registration render waiting agents tokens observing scaling snapshots up

# The tests start many interpreters, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-life lint bench dev

run: .venv/runtime.stamp
	@exec $(BIN)/bootstrap-api serve $(ARGS)

test: dev
	$(BIN)/pytest -m "$(TESTS)" -n logical --maxprocesses 4 --dist loadfile $(ARGS)

# The long stories on light hosts and guests. They need root.
test-life: dev
	bash -c 'source .ci/env && $(BIN)/pytest tests/light tests/guests -m life --durations 0 $(ARGS)'

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/django-admin makemigrations --check --dry-run --settings tests.settings --pythonpath .

bench: dev
	@for name in $(BENCHMARKS); do \
	  echo "== $$name"; .ci/with-postgres $(BIN)/python -m benchmarks.$$name $(ARGS) || exit; \
	done

dev: .venv/dev.stamp

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11+: set PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/runtime.stamp: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.txt -e .
	@touch $@

.venv/dev.stamp: requirements-dev.txt .venv/runtime.stamp
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile -r requirements-dev.txt
	@touch $@
