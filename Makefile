PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# Options for `up` or for pytest: make run ARGS="--workers 2"
ARGS ?=

.PHONY: run test test-slow chaos lint lock install bench bench-lock

# Lets HTTP jobs call this machine, unless the environment or .env says what they may call.
run: $(READY)
	@grep -Eqs '^(export )?TICKBOOK_HTTP_ALLOW=' "$${TICKBOOK_ENV_FILE:-.env}" \
		|| export TICKBOOK_HTTP_ALLOW="$${TICKBOOK_HTTP_ALLOW-127.0.0.0/8,::1/128}"; \
	exec $(BIN)/python manage.py up --example $(ARGS)

PYTEST = $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal --no-repeats $(ARGS)

# The quick suite: on SQLite, and then its tests that need PostgreSQL.
test: $(READY)
	$(PYTEST) -m "not slow"
	$(PYTEST) -m "postgres and not slow" --postgres

# The slow tests on both databases, and the rest of the quick suite on PostgreSQL.
test-slow: $(READY)
	$(PYTEST) -m slow
	$(PYTEST) -m "slow or not postgres" --postgres

# The fault drill of docs/guarantees.md. To see it fail: make chaos ARGS="--without fencing"
chaos: $(READY)
	$(BIN)/python -m tests.chaos $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# With a database that cannot exist, so that yours is not opened.
	DATABASE_URL=sqlite:////dev/null/none $(BIN)/python -W ignore::RuntimeWarning manage.py makemigrations --check --dry-run

# Keep the locked versions that still fit. For newer ones: make lock ARGS=--upgrade
lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 --generate-hashes \
		--no-header --no-annotate --quiet --output-file requirements.lock $(ARGS)

install: $(READY)

PEERS := .venv-peers
PEERS_LOCK := benchmarks/peers/requirements.lock
# What the peers' environment is built on. To change it: rm -r .venv-peers; make bench PEERS_PYTHON=...
PEERS_PYTHON ?= $(shell benchmarks/peers/find-python $(BIN)/uv $(BIN)/python)

bench: $(READY) $(PEERS)/.installed
	@$(PEERS)/bin/python -c 'import django_ox' 2>/dev/null \
		|| echo "django-ox is left out: it needs Python 3.12 or later. See PEERS_PYTHON in the Makefile." >&2
	PEERS_PYTHON=$(PEERS)/bin/python $(BIN)/python -m benchmarks $(ARGS)

bench-lock: $(BIN)/uv
	$(BIN)/uv pip compile --group bench --universal --python-version 3.11 --generate-hashes \
		--no-header --no-annotate --quiet --output-file $(PEERS_LOCK) $(ARGS)

$(PEERS)/.installed: $(PEERS_LOCK) | $(BIN)/uv
	test -x $(PEERS)/bin/python || $(BIN)/uv venv --quiet --clear --python "$(PEERS_PYTHON)" $(PEERS)
	$(BIN)/uv pip sync --quiet --python $(PEERS)/bin/python --compile-bytecode --require-hashes $(PEERS_LOCK)
	@touch $@

# Compile bytecode here. If Python may not write any later, every command and task process would start slowly.
$(READY): requirements.lock pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tickbook needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $$(grep -so '^uv==[^ ]*' requirements.lock || echo uv)
