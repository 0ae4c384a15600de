"""A job takes its task's queue, priority and backend options, however it is made."""

from datetime import timedelta

import pytest
from django_tasks import task

import jobs
from jobs import operations
from jobs.models import Job
from tests.support.browser import JOBS, Browser
from tests.support.file_commands import shell  # noqa: F401

BACKEND = "runs.backend.TickbookBackend"
OPTIONS = {"max_attempts": 1, "timeout_seconds": None, "backoff_seconds": 7, "team": "other"}
TARGET = {"type": "python", "task": f"{__name__}.charge"}
DECLARED = ("payments", 5, 1, None, 7)


@task(queue_name="payments", priority=5)
def charge():
    pass


@pytest.fixture(autouse=True)
def _backends(settings):
    settings.TICKBOOK_TASK_MODULES = [__name__]
    settings.TASKS = {
        "default": {"BACKEND": BACKEND, "QUEUES": [], "OPTIONS": OPTIONS},
        "patient": {"BACKEND": BACKEND, "QUEUES": [], "OPTIONS": {"max_attempts": 9}},
        "foreign": {"BACKEND": "django_tasks.backends.immediate.ImmediateBackend", "QUEUES": []},
    }


def job_options():
    return Job.objects.values_list(
        "queue", "priority", "max_attempts", "timeout_seconds", "backoff_seconds"
    ).get()


@pytest.mark.parametrize(
    ("using", "given", "taken"),
    [
        ({}, {}, DECLARED),
        ({"backend": "patient", "priority": 0}, {}, ("payments", 0, 9, 3600, 10)),
        ({"backend": "foreign", "priority": 0}, {}, ("payments", 0, 1, None, 7)),
        ({}, {"max_attempts": 3, "queue": "default", "priority": -1}, ("default", -1, 3, None, 7)),
    ],
)
def test_jobs_schedule_uses_the_tasks_defaults(world, using, given, taken):
    jobs.schedule("k", charge.using(**using), after=timedelta(hours=1), **given)
    assert job_options() == taken
    assert jobs.move("k", after=timedelta(hours=2))
    assert job_options() == taken


def test_a_definition_keeps_what_it_gives_and_an_edit_keeps_the_rest(world):
    job = world.job(10, target=TARGET, max_attempts=3)
    operations.edit(world.caller, job.pk, {"name": "Renamed"})
    assert job_options() == ("payments", 5, 3, None, 7)


def test_the_form_for_a_new_job_uses_the_tasks_defaults(world, admin_client):
    fields = {"name": "Charge", "cron": "@daily", "target": "python", "task": TARGET["task"], "priority": 2}
    Browser(admin_client).submit(f"{JOBS}add/", **fields)
    assert job_options() == ("payments", 2, 1, None, 7)


def test_an_export_spells_out_defaults_that_differ_from_the_tasks(world, shell):  # noqa: F811
    world.job(key="k", cron="@daily", target=TARGET, max_attempts=3, queue="default", timeout_seconds=3600)
    assert "1 unchanged" in shell.sync(shell.export()).out
    assert job_options() == ("default", 5, 3, 3600, 7)
