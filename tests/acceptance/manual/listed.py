"""The blocks that are not simply followed in their page's order, each by its page and its beginning.

An entry names the test or script that covers the block, or says why none can.
"""

from dataclasses import dataclass

from tests.acceptance.manual.pages import blocks


@dataclass(frozen=True)
class Covered:
    file: str
    test: str = ""


def _sample(test):
    return Covered("tests/acceptance/manual/test_samples.py", test)


_BACKUP = Covered("tests/acceptance/deploy/test_backups.py", "test_a_restore_repeats_fire_times")
_MOVE = Covered("tests/acceptance/deploy/test_move.py", "test_everything_arrives_and_scheduling_goes_on")
_FAILURE = _sample("test_a_failure_is_told_and_logged_as_shown")

LISTED = {
    "README.md": {
        "make run": "It builds a virtual environment, and runs this suite. The reader starts the same `up`.",
    },
    "docs/api.md": {'{"2": ': _sample("test_a_bulk_error_is_as_shown")},
    "docs/architecture.md": {"flowchart": "A diagram.", "stateDiagram": "A diagram."},
    "docs/backups.md": {
        "(umask 077; sqlite3": _BACKUP,
        "(umask 077; pg_dump": _BACKUP,
        "mkdir -p": _BACKUP,
        "pg_restore": _BACKUP,
        "tickbook migrate &&\n  tickbook copy_database": _MOVE,
    },
    "docs/deployment.md": {
        "location /": "It needs nginx. test_production.py has a proxy that sends the same headers.",
        "$ docker build": "It needs Docker.",
        "$ cd deploy": "It needs Docker.",
        "$ kubectl create": "It needs a cluster.",
        "$ kubectl -n tickbook delete": "It needs a cluster.",
        "$ docker compose build": "It needs Docker. test_replacing.py runs its script with a stand-in.",
        "# useradd": "It needs root.",
        "# new=": "It needs root and systemd.",
    },
    "docs/development.md": {".venv/bin/pytest": "It runs this suite.", "TEST_FUZZ": "It runs for minutes."},
    "docs/django.md": {"# settings.py, with PostgreSQL": _sample("test_the_engine_for_postgresql_exists")},
    "docs/monitoring.md": {'{"text": ': _FAILURE, "2027-01-04 11:00:42": _FAILURE},
    "docs/operations.md": {"pip install": Covered(".ci/try-install")},
    "docs/task-processes.md": {
        "# shop/tasks.py": Covered(
            "tests/runs/executors/python/test_stop_and_reload.py", "test_the_manuals_example_cleans_up"
        )
    },
}


def followed(page):
    return [block for block in blocks(page) if not block.text.startswith(tuple(LISTED.get(page, ())))]


def listed(page, beginning):
    (block,) = (block for block in blocks(page) if block.text.startswith(beginning))
    return block
