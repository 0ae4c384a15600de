PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# Options for `up` or for pytest: make run ARGS="--workers 2"
ARGS ?=

.PHONY: run test lint lock install

# Lets HTTP jobs call this machine, unless the environment or .env says what they may call.
run: $(READY)
	@grep -Eqs '^(export )?TICKBOOK_HTTP_ALLOW=' "$${TICKBOOK_ENV_FILE:-.env}" \
		|| export TICKBOOK_HTTP_ALLOW="$${TICKBOOK_HTTP_ALLOW-127.0.0.0/8,::1/128}"; \
	exec $(BIN)/python manage.py up --example $(ARGS)

PYTEST = $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal --no-repeats $(ARGS)

test: $(READY)
	$(PYTEST)
	$(PYTEST) --postgres

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# With a database that cannot exist, so that yours is not opened.
	DATABASE_URL=sqlite:////dev/null/none $(BIN)/python -W ignore::RuntimeWarning manage.py makemigrations --check --dry-run

# Keeps the locked versions that still fit. To move on: make lock ARGS=--upgrade
lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 --generate-hashes \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

install: $(READY)

# Bytecode now: where Python may not write any, every command and task process would start slowly.
$(READY): requirements.lock pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tickbook needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $$(grep -so '^uv==[^ ]*' requirements.lock || echo uv)
