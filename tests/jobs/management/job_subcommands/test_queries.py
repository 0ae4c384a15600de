"""`job list`, `show`, `runs`, `next` and `explain`."""

import re
import shlex

import pytest
from django.contrib.auth.models import Group

from jobs import operations
from jobs.management.commands.job import SUBCOMMANDS, Command
from tests.support.stepping import at

HOSTILE = "[red]:tada:[/x]\x1b]0;title\x07\x9b2J\u202e\nnext"


def ids(page):
    return [item["id"] for item in page["results"]]


def test_json_has_the_shapes_of_the_api(terminal, api, world):
    job = world.job(10, key="report")
    world.job(depends_on=[job.pk])
    world.go(20).schedule().work()
    assert terminal.json("list") == terminal.json("list", "--all") == api.get("jobs/")
    assert terminal.json("show", "report") == api.get(f"jobs/{job.pk}/")
    assert terminal.json("runs", "report") == api.get(f"jobs/{job.pk}/runs/")
    time = "2027-01-01T00:00:10"
    assert terminal.json("explain", "report", "--at", time) == api.get(f"jobs/{job.pk}/explain/?at={time}")
    asked = {"cron": "30 2 * * *", "timezone": "europe/berlin", "after": "2027-03-27T02:30", "count": 2}
    flags = [part for name, value in asked.items() for part in (f"--{name}", value)]
    assert terminal.json("next", *flags) == api.post("preview/", asked)


def test_show_prints_choices_as_the_api_takes_them(terminal, world):
    printed = terminal("show", world.job(10, overlap="skip").pk)
    assert re.search("^Missed runs +run_all$", printed, re.M)
    assert re.search("^Overlap +skip$", printed, re.M)


def test_cursors_page_both_ways_and_all_reads_one_page_at_a_time(terminal, world, queries):
    made = [world.job(10).pk for _ in range(5)][::-1]
    first = terminal.json("list", "--page-size", 2)
    second = terminal.json("list", "--page-size", 2, "--cursor", first["next"])
    third = terminal.json("list", "--page-size", 2, "--cursor", second["next"])
    assert (ids(first) + ids(second) + ids(third), first["previous"], third["next"]) == (made, None, None)
    assert terminal.json("list", "--page-size", 2, "--cursor", second["previous"]) == first
    assert len(terminal("list", "--page-size", 2).splitlines()) == 3
    assert f"--cursor {first['next']}" in terminal.notes
    with queries() as seen:
        lines = terminal("list", "--all", "--page-size", 2).splitlines()
    assert [line.split()[0] for line in lines] == ["ID", *map(str, made)]
    assert all("LIMIT 2" in sql or " IN (" in sql for sql, _ in seen if "tickbook_jobs_job" in sql)


def test_filters_select_the_matching_rows(terminal, world):
    Group.objects.create(name="sales")
    report = world.job(10, name="Report", key="a", team="sales", timezone="Asia/Tokyo")
    mail = world.job(10, name="Mail", key="b", queue="mail")
    operations.pause(world.caller, mail.pk)
    for flags in (("--team", "sales"), ("--search", "rep"), ("--key", "a"), ("--status", "active")):
        assert ids(terminal.json("list", *flags)) == [report.pk]
    assert ids(terminal.json("list", "--queue", "mail")) == [mail.pk]
    assert (terminal("list", "--search", "none"), terminal.notes) == ("", "No jobs found.\n")
    world.go(30).schedule()
    runs = terminal.json("runs", "a", "--since", "2027-01-01T09:00:20", "--until", "2027-01-01T00:00:20Z")
    assert [run["scheduled_for"] for run in runs["results"]] == ["2027-01-01T00:00:20Z"]
    assert terminal.json("runs", "a", "--status", "failed")["results"] == []


def test_a_job_is_named_by_id_or_key_and_never_guessed(terminal, world):
    Group.objects.create(name="sales")
    plain = world.job(10, key="nightly")
    twin = world.job(10, key="nightly", team="sales")
    numbered, huge = world.job(10, key=str(plain.pk)), world.job(10, key="9" * 30)
    assert "'default', 'sales'. Say which with --team" in terminal.refusal("cancel", "nightly")
    assert "--id or --key" in terminal.refusal("cancel", plain.pk)
    for name, job in (
        (("nightly", "--team", "sales"), twin),
        (("--id", plain.pk), plain),
        (("--key", plain.pk), numbered),
        ((huge.key,), huge),
    ):
        assert (terminal.json("show", *name)["id"], terminal.json("show", *name)["status"]) == (
            job.pk,
            "active",
        )
    assert "in the team 'default'" in terminal.refusal("show", twin.pk, "--team", "default")


@pytest.mark.parametrize("tty", [False, True], ids=["piped", "terminal"])
def test_control_characters_and_markup_in_user_text_are_escaped(terminal, world, monkeypatch, tty):
    monkeypatch.setenv("COLUMNS", "250")
    job = world.job(10, name=HOSTILE)
    for args in (
        ("pause", job.pk, "--reason", HOSTILE),
        ("list",),
        ("show", job.pk),
        ("show", job.pk, "--json"),
        ("explain", job.pk, "--at", "2027-01-01T00:00:10"),
        ("run", job.pk),
    ):
        printed = terminal(*args, tty=tty)
        assert "[red]:tada:[/x]" in printed
        assert not re.search("[\x1b\x07\x9b\u202e]|^next", re.sub(r"\x1b\[[\d;]*m", "", printed), re.M)


def test_next_gives_only_times_that_will_fire(terminal, world):
    job = world.job(10)

    def coming():
        answer = terminal.json("next", job.pk, "--count", 2)
        return [time[-3:-1] for time in answer["times"]], " ".join(answer["warnings"])

    assert coming() == (["10", "20"], "")
    operations.pause(world.caller, job.pk, until=at(30))
    assert coming() == (["30", "40"], "The job is paused until 2027-01-01 00:00:30 UTC.")
    operations.pause(world.caller, job.pk, reason="For good")
    assert coming() == ([], "The job is paused, and will not fire until it is resumed.")
    operations.cancel(world.caller, job.pk)
    assert coming() == ([], "The job is cancelled, and will not fire again.")
    assert terminal("next", world.job(depends_on=[job.pk]).pk) == ""
    assert "no times of its own" in terminal.notes


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "Give a verb"),
        ("show missing", "no job with the id or key 'missing'"),
        ("show ''", "not empty"),
        ("show \udcff", "UTF-8"),
        ("list --team nobody", "no team 'nobody'"),
        ("list --page-size 0", "from 1 to 1,000"),
        ("list --cursor 7", "not a cursor"),
        ("next", "Give either"),
        ("next a --timezone UTC", "Give either"),
        ("next --cron '61 * * * *'", "cron: "),
        ("next --cron @daily --timezone Mars", "not a time zone"),
        ("pause a --until tomorrow", "Give a date and a time"),
        ("pause a --until 2020-01-01T00:00", "until: Give a time in the future"),
        ("pause a --reason \udcff", "reason: "),
        ("runs a --since 0001-01-01T00:00", "since: "),
        ("run a --timeout 5", "--wait"),
        ("backfill a --start 2027-01-01T00:00 --end 2028-01-01T00:00", "future"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause(terminal, world, line, cause):
    world.job(10, key="a")
    assert cause in terminal.refusal(*shlex.split(line))


def test_the_examples_in_the_help_are_accepted():
    parser = Command().create_parser("tickbook", "job")
    for name, subcommand in SUBCOMMANDS.items():
        for example in subcommand.examples:
            assert parser.parse_args(shlex.split(example.partition(" > ")[0])).verb == name
