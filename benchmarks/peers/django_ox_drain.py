"""django-ox drains a queue of no-op jobs."""

import json
from importlib.util import find_spec

from psycopg.conninfo import conninfo_to_dict

from benchmarks.peers.drain import batches, measure
from benchmarks.peers.starts import starts

CONCURRENCY = 4
SETUP = f"psycopg with persistent connections, concurrency {CONCURRENCY}; keeps finished tasks"


def no_op(job: int) -> None:
    starts.note(job)


def set_up_django(url: str) -> None:
    # Django is imported late throughout, as the environment has none before Python 3.12.
    import django
    from django.conf import settings
    from django.tasks import task

    options = conninfo_to_dict(url)
    database = {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": options.pop("dbname"),
        "CONN_MAX_AGE": 600,
        "OPTIONS": options,
    }
    settings.configure(
        DATABASES={"default": database},
        INSTALLED_APPS=["django_ox"],
        TASKS={"default": {"BACKEND": "django_ox.backend.OxBackend"}},
    )
    django.setup()
    # The decorator needs the settings, and the worker looks the task up by its name in this module.
    globals()["no_op"] = task(no_op)


def fill(url: str, count: int) -> None:
    set_up_django(url)
    from django.core.management import call_command
    from django_ox.bulk import enqueue_many

    call_command("migrate", verbosity=0)
    for jobs in batches(count):
        enqueue_many(no_op, [((job,), {}) for job in jobs])


def work(url: str) -> None:
    set_up_django(url)
    from django.core.management import call_command

    call_command("ox_worker", concurrency=CONCURRENCY, verbosity=0)


if __name__ == "__main__":
    if find_spec("django_ox"):
        finished = "SELECT count(*) FROM django_ox_oxtask WHERE status = 'SUCCESSFUL'"
        measure("django-ox", SETUP, fill=fill, work=work, count_finished=finished)
    else:
        print(json.dumps({"name": "django-ox", "skipped": "needs Python 3.12 or later"}))
