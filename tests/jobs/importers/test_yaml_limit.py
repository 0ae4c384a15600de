import pytest

from jobs import operations
from jobs.models import Job


def file(limit):
    target = "{type: http, url: 'https://example.com/'}"
    return f"jobs:\n- key: a\n  cron: '@daily'\n  target: {target}\n  {limit}\n"


@pytest.mark.parametrize(
    "key", ["customer:42", "42", "007", "no", "null", "12:30", "a: b #c", "@é 😀", "1e3"]
)
def test_a_limit_survives_an_export(shell, world, key):
    limit = {"key": key, "max_running": None, "max_per_second": 0.00001}
    world.job(key="a", cron="@daily", limit=limit)
    exported = shell.export()
    assert "max_running" not in exported
    operations.delete(world.caller, Job.objects.get().pk)
    shell.sync(exported)
    assert Job.objects.get().limit == limit
    assert "1 unchanged" in shell.sync(exported).out


def test_a_key_stays_text_and_the_numbers_are_numbers(shell):
    shell.sync(file("limit: {key: 007, max_running: 2, max_per_second: null}"))
    assert Job.objects.get().limit == {"key": "007", "max_running": 2, "max_per_second": None}


def test_a_sync_changes_and_removes_a_limit(shell):
    shell.sync(file("limit: {key: a, max_per_second: 5.0}"))
    assert "1 unchanged" in shell.sync(file("limit: {max_per_second: 5, key: a}")).out
    changed = shell.sync(file("limit: {key: a, max_per_second: 6}")).out
    assert "limit.max_per_second: 5 -> 6 (changed in the file)" in changed
    assert "Limit" in shell.run("job", "show", "a").out
    shell.sync(file(""))
    assert "limit" not in (shell.export() + shell.run("job", "show", "a").out).lower()


@pytest.mark.parametrize(
    ("limit", "problem"),
    [
        ("{key: a, max_running: 010}", "limit.max_running: Give a plain number"),
        ("{key: a, max_per_second: 5/s}", "limit.max_per_second: Give a plain number"),
        ("{key: a, max_runing: 1}", "limit.max_runing: Unknown field. A limit has key,"),
        ("{key: a}", "limit.max_running: Give max_running, max_per_second or both."),
        ("5", "limit"),
    ],
)
def test_a_mistake_names_its_line_and_part(shell, limit, problem):
    error = shell.sync(file(f"limit: {limit}"), fails=True)
    assert (problem in error, "5" in error.partition("limit")[0]) == (True, True), error
