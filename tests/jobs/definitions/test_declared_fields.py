"""Every field that is declared on the model must work through every interface, with no further code."""

import io
from datetime import UTC, datetime

import pytest
import yaml
from django.core.management import call_command
from django.db import models

import jobs
from jobs.definitions import describe_policies
from jobs.models import Job
from jobs.models.definition import GeneralFields, PolicyFields, ScheduleFields
from jobs.schedules import SCHEDULE_FIELDS
from runs.models import RunOptions, RunOptionsModel
from tests.sample_tasks import noop
from tests.support.api_client import Api, create_token
from tests.support.browser import JOBS
from tests.support.console import console, console_clock  # noqa: F401
from tests.support.stepping import TARGET


def declared(*sections):
    return {field.name: field for section in sections for field in section._meta.fields if field.editable}


def other_than_default(field):
    default = field.get_default()
    if field.choices:
        return next(value for value, _ in field.choices if value != default)
    if isinstance(field, models.BooleanField):
        return not default
    if isinstance(field, models.IntegerField | models.FloatField):
        return (default or 0) + 1
    if isinstance(field, models.DateTimeField):
        return datetime(2030, 1, 1, tzinfo=UTC)
    return "sample"


DECLARED = declared(GeneralFields, ScheduleFields, PolicyFields)
# A job has only one kind of schedule, so the schedule's fields cannot all be set at once.
VALUES = {name: other_than_default(field) for name, field in declared(GeneralFields, PolicyFields).items()}
JSON_VALUES = {
    name: f"{value:%FT%TZ}" if isinstance(value, datetime) else value for name, value in VALUES.items()
}


def stored_values():
    return Job.objects.values(*VALUES).get()


def test_every_field_has_help_which_the_openapi_document_shows():
    schemas = Api().get("schema/")["components"]["schemas"]
    for name, field in DECLARED.items():
        assert field.help_text, f"Give {name} a help_text, or editable=False if users do not set it."
        for schema in ("Job", "JobRequest", "PatchedJobRequest"):
            assert schemas[schema]["properties"][name]["description"] == field.help_text


def test_the_api_stores_and_shows_every_field():
    job = Api(create_token("root", "--superuser")).job(**JSON_VALUES)
    assert stored_values() == VALUES
    assert job.items() >= JSON_VALUES.items()
    assert job.keys() >= DECLARED.keys()


def test_the_form_offers_stores_and_keeps_every_field(console):  # noqa: F811
    page = console.open(f"{JOBS}add/")
    # The form takes an interval as a number and a unit.
    assert [name for name in DECLARED if f'name="{name}"' not in page.html] == ["every_seconds"]
    console.submit(f"{JOBS}add/", cron="@daily", url=TARGET["url"], **JSON_VALUES)
    assert stored_values() == VALUES
    assert "Nothing was changed" in console.submit(f"{JOBS}{Job.objects.get().pk}/change/").text


def test_a_yaml_file_sets_every_field_and_an_export_has_it(tmp_path):
    entry = JSON_VALUES | {"name": "Not the key", "cron": "@daily", "target": TARGET}
    path, exported = tmp_path / "jobs.yaml", io.StringIO()
    path.write_text(yaml.safe_dump({"jobs": [entry]}))
    call_command("sync_jobs", str(path), "--set", "shop", stdout=io.StringIO())
    assert stored_values() == VALUES | {"name": "Not the key"}
    call_command("export_jobs", stdout=exported)
    (written,) = yaml.safe_load(exported.getvalue())["jobs"]
    assert {name: written[name] for name in VALUES} == JSON_VALUES | {"name": "Not the key"}


@pytest.mark.usefixtures("world")
def test_jobs_schedule_takes_every_field():
    jobs.schedule(task=noop, cron="@daily", **VALUES)
    assert stored_values() == VALUES


def test_the_summary_of_a_job_has_every_policy():
    rows = dict(describe_policies(Job(timeout_seconds=None, overlap="skip")))
    assert len(rows) == len(declared(PolicyFields))
    expected = {"Timeout": "None", "Grace": "1 min", "Attempts": "3", "Overlap": "Skip the new run"}
    assert rows.items() >= expected.items()


def test_the_values_that_carry_these_fields_have_the_same_names():
    assert tuple(declared(ScheduleFields)) == SCHEDULE_FIELDS
    assert {field.name for field in RunOptionsModel._meta.fields} == set(RunOptions._fields)
