from datetime import UTC, datetime

import pytest

from jobs import operations
from jobs.definitions import definition_of
from jobs.models import Job
from tests.jobs.admin.awkward_jobs import AWKWARD, definition
from tests.support.browser import JOBS

ADD = f"{JOBS}add/"
MINIMAL = {"name": "Report", "cron": "0 6 * * *", "url": "https://example.com/hook"}


def edit(job):
    return f"{JOBS}{job.pk}/change/"


def test_the_help_for_the_time_zone_speaks_of_the_page(console):
    assert "The times on this page are read in it." in console.open(ADD).text


def test_the_form_has_the_same_defaults_as_the_api(console, world):
    assert "Added Report" in console.submit(ADD, **MINIMAL).text
    made = Job.objects.get()
    assert definition_of(made) == definition_of(world.job(name="Report", cron="0 6 * * *"))
    assert list(made.events.values_list("action", "actor")) == [("created", "admin")]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ({"schedule": "interval", "every": 2, "unit": 3600}, {"every_seconds": 7200, "cron": ""}),
        (
            {"schedule": "once", "run_at": "2027-07-01T09:00", "timezone": "Europe/Berlin"},
            {"run_at": datetime(2027, 7, 1, 7, tzinfo=UTC)},
        ),
        ({"timeout_seconds": "", "max_attempts": ""}, {"timeout_seconds": None, "max_attempts": 3}),
        ({"overlap": "queue", "backoff_seconds": 0}, {"overlap": "queue", "backoff_seconds": 0}),
        (
            {"every": "nonsense", "args": "[", "env": "x"},
            {"cron": "0 6 * * *"},
        ),  # These belong to other kinds.
    ],
)
def test_schedules_and_policies_are_stored_as_entered(console, typed, stored):
    console.submit(ADD, **MINIMAL | typed)
    assert Job.objects.values(*stored).get() == stored


def test_a_dependent_job_drops_times_entered_for_another_kind_of_schedule(console, world):
    first, second = world.job(10, key="extract"), world.job(10)
    typed = {"depends_on": f"extract\r\n{second.pk}", "starts_at": "2028-01-01T00:00", "jitter_seconds": 5}
    console.submit(ADD, **MINIMAL, schedule="after", **typed)
    assert Job.objects.get(name="Report").depends_on == [first.pk, second.pk]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (
            {"headers": "A: b: c\r\n\r\nD:e", "body": '{"n": 1}'},
            {"headers": {"A": "b: c", "D": "e"}, "body": {"n": 1}},
        ),
        ({"body_format": "text", "body": '{"n": 1}\r\n'}, {"body": '{"n": 1}\n'}),
        (
            {"target": "command", "command": "a\r\nb", "env": 'A=1\r\nB="x\\ny"'},
            {"command": "a\nb", "env": {"A": "1", "B": "x\ny"}, "stdin": None, "cwd": None},
        ),
        ({"target": "command", "command_format": "list", "command": "ls 'a b'"}, {"command": ["ls", "a b"]}),
        ({"target": "python", "task": "tests.sample_tasks.echo", "args": "[1]"}, {"args": [1], "kwargs": {}}),
    ],
)
def test_targets_are_stored_as_entered(console, typed, stored):
    console.submit(ADD, **MINIMAL | typed)
    assert stored.items() <= Job.objects.get().target.items()


@pytest.mark.parametrize(
    ("field", "typed"),
    [
        ("name", {"name": ""}),
        ("name", {"name": "a\0b"}),
        ("key", {"key": "a b"}),
        ("key", {"key": "taken"}),
        ("team", {"team": "nobody"}),
        ("cron", {"cron": "0 0 30 2 *"}),
        ("every", {"schedule": "interval", "every": 10**30}),
        ("run_at", {"schedule": "once", "run_at": "2027-11-07T01:30", "timezone": "America/New_York"}),
        ("run_at", {"schedule": "once", "run_at": "0001-01-01T00:00"}),
        ("ends_at", {"ends_at": "2020-01-01T00:00"}),
        ("starts_at", {"starts_at": "soon"}),
        ("depends_on", {"schedule": "after", "depends_on": "missing"}),
        ("depends_on", {"schedule": "after", "depends_on": "9" * 19}),
        ("depends_on", {"schedule": "after", "depends_on": ","}),
        ("url", {"url": "ftp://example.com"}),
        ("headers", {"headers": "no colon"}),
        ("headers", {"headers": "A: 1\r\nA: 2"}),
        ("headers", {"headers": "Idempotency-Key: 1"}),
        ("body", {"body": "{"}),
        ("body", {"body": "[" * 100_000}),
        ("body", {"body": "NaN"}),
        ("command", {"target": "command", "command_format": "list", "command": "a 'b"}),
        ("env", {"target": "command", "command": "a", "env": 'A="b'}),
        ("task", {"target": "python", "task": "os.getcwd"}),
        ("kwargs", {"target": "python", "task": "tests.sample_tasks.echo", "kwargs": "[]"}),
        ("max_attempts", {"max_attempts": 0}),
    ],
)
def test_an_error_is_shown_on_its_field_and_nothing_is_stored(console, world, field, typed):
    world.job(10, key="taken")
    shown = console.submit(ADD, **MINIMAL | typed)
    assert list(shown.errors) == [field]
    assert " ".join(shown.errors[field][0].split()) in shown.text
    assert Job.objects.count() == 1


@pytest.mark.slow
def test_saving_a_job_unchanged_changes_nothing(console, world):
    jobs = [operations.create(world.caller, definition(key)) for key in AWKWARD]
    before = list(Job.objects.order_by("pk").values())
    world.go(100)
    for job in jobs:
        assert "Nothing was changed" in console.submit(edit(job)).text, job.key
    assert list(Job.objects.order_by("pk").values()) == before


def test_editing_one_part_of_a_target_keeps_the_rest(console, world):
    job = operations.create(world.caller, definition("environment"))
    console.submit(edit(job), env=console.open(edit(job)).fields["env"] + "\r\nNEW=1")
    assert Job.objects.get().target == job.target | {"env": job.target["env"] | {"NEW": "1"}}


def test_changing_only_the_format_reads_the_same_text_again(console, world):
    job = world.job(10, target={"type": "command", "command": "ls -l"})
    console.submit(edit(job), command_format="list")
    assert Job.objects.get().target["command"] == ["ls", "-l"]


def test_a_save_undoes_neither_a_pause_nor_a_firing(console, world):
    job = world.job(10)
    fields = console.open(edit(job)).fields | {"name": "New"}
    world.go(10).schedule()
    operations.pause(world.caller, job.pk)
    console.post(edit(job), **fields)
    assert Job.objects.values_list("name", "status", "last_scheduled_at").get() == (
        "New",
        "paused",
        world.now,
    )


def test_an_operator_cannot_write_a_command_but_can_reschedule_one(member, world):
    job, operator = world.job(10, target={"type": "command", "command": "a\r\nb"}), member("operator")
    assert 'value="command"' not in operator.open(ADD).html
    assert list(operator.submit(ADD, **MINIMAL, target="command", command="c").errors) == ["target"]
    assert list(operator.submit(edit(job), command="c").errors) == ["target"]
    operator.submit(edit(job), every=20)
    assert Job.objects.values_list("every_seconds", "target_json").get() == (20, job.target_json)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({"cron": "0 6 * * *", "timezone": "America/New_York"}, "2027-01-05 06:00:00 EST"),
        ({"cron": "30 2 14 3 *", "timezone": "America/New_York"}, "because the clocks go forward"),
        ({"cron": "0 0 30 2 *"}, "never"),
        ({"cron": ""}, "Fill in the schedule"),
        ({"schedule": "interval", "every": 90, "starts_at": "2027-01-01T00:00"}, "2027-01-01 01:30:00 UTC"),
        ({"schedule": "once", "run_at": "2026-12-31T00:00"}, "There is no future fire time"),
        ({"schedule": "after", "depends_on": "extract"}, "After “Extract orders”"),
    ],
)
def test_the_preview_shows_the_fire_times_or_the_problem(console, world, typed, expected):
    world.job(10, key="extract", name="Extract orders")
    assert expected in console.post(f"{JOBS}preview/", **console.open(ADD).fields | typed).text


def test_the_name_of_a_signing_secret_is_stored_and_validated(console):
    console.submit(ADD, **MINIMAL, signing_secret="HOOK_KEY")
    assert Job.objects.get().target["signing_secret"] == "HOOK_KEY"
    assert list(console.submit(ADD, **MINIMAL, signing_secret="a b").errors) == ["signing_secret"]


def test_python_targets_are_offered_to_a_team_that_has_allowed_tasks(member, settings):
    settings.TICKBOOK_TEAM_TASKS = {"data": ["tests.sample_tasks.echo"]}
    assert 'value="python"' in member("operator", "data").open(ADD).html
    assert 'value="python"' not in member("operator", "other").open(ADD).html


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (
            {"starts_at": "2030-01-01T00:00", "ends_at": "2029-01-01T00:00"},
            "“Not after” is before “Not before”",
        ),
        ({"schedule": "interval", "every": 40_000, "unit": 86400}, "An interval may be at most 36,600 d."),
        ({"schedule": "after", "depends_on": "run_at"}, "no job 'run_at'"),
    ],
)
def test_schedule_errors_use_the_forms_labels_and_units(console, world, typed, words):
    world.job(10)
    fields = console.open(ADD).fields | MINIMAL | typed
    for url in (ADD, f"{JOBS}preview/"):
        assert words in console.post(url, **fields).text
