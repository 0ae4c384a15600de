import pytest

from jobs import operations
from jobs.models import Job
from tests.integration.admin.browsing import JOBS, RUNS
from tests.support.stepping import TARGET, at


def test_the_list_tells_the_schedule_the_next_time_and_the_target(console, world):
    secret = {"type": "http", "url": "https://example.com/build?token=hunter2"}
    report = world.job(name="Report", cron="0 6 * * *", timezone="America/New_York", target=secret)
    world.job(name="Mail", depends_on=[report.pk], queue="mail")
    shown = console.open(JOBS)
    assert (
        "America/New_York 2027-01-01 06:00:00 EST in 11 h default POST https://example.com/build"
        in shown.text
    )
    assert "Mail Active After “Report” mail" in shown.text
    assert "hunter2" not in shown.html


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({"q": "sal"}, ["Sales report"]),
        ({"q": "report"}, []),
        ({"q": "%"}, []),
        ({"q": "NIGHTLY-"}, ["Backup"]),
        ({"status": "paused"}, ["Backup"]),
        ({"schedule": "once", "queue": "mail"}, ["Reminder"]),
        ({"schedule": "cron", "queue": "mail"}, []),
        ({"target": "command"}, ["Backup"]),
        ({"team": "default"}, ["Reminder", "Backup", "Sales report"]),
        ({"team": "other"}, []),
        ({"status": "x", "q": "\0", "before": "9" * 30}, []),
    ],
)
def test_search_and_filters(console, world, query, names):
    world.job(name="Sales report", cron="@daily")
    backup = world.job(60, name="Backup", key="nightly-backup", target={"type": "command", "command": "a"})
    world.job(name="Reminder", run_at=at(50), queue="mail")
    operations.pause(world.caller, backup.pk)
    assert [Job.objects.get(pk=pk).name for pk in console.open(JOBS, **query).rows] == names


def test_the_page_shows_neighbours_runs_and_the_trail(console, world):
    first = world.job(10, name="Extract")
    middle = world.job(name="Load", depends_on=[first.pk])
    last = world.job(name="Publish", depends_on=[middle.pk])
    run, _ = operations.run_now(world.caller, middle.pk)
    operations.edit(world.caller, middle.pk, {"priority": 7, "target": TARGET | {"method": "PUT"}})
    shown = console.open(f"{JOBS}{middle.pk}/")
    assert "it runs after Extract" in shown.text
    assert "these run after it Publish" in shown.text
    assert {f"{JOBS}{last.pk}/", f"{RUNS}{run.pk}/", f"{RUNS}?job={middle.pk}"} <= set(shown.links)
    for page in (shown, console.open(f"{JOBS}{middle.pk}/history/")):
        assert "Edited by tester 2027-01-01 00:00:00 UTC" in page.text
        assert "priority 0 7" in page.text
        assert "target.method POST PUT" in page.text
        assert "target.url" not in page.text


@pytest.mark.parametrize("broken", [{"cron": "nonsense"}, {"timezone": "Mars/Olympus"}])
def test_a_job_whose_schedule_no_longer_parses_can_be_seen_and_mended(console, world, broken):
    job = world.job(cron="@daily")
    Job.objects.update(**broken)
    for url in (JOBS, f"{JOBS}{job.pk}/"):
        assert "Cannot be computed" in console.open(url).text
    assert "Saved" in console.submit(f"{JOBS}{job.pk}/change/", cron="@hourly", timezone="UTC").text


def test_what_users_and_jobs_wrote_stays_text(console, world):
    markup = '"><blink>x</textarea>'
    job = world.job(10, name=markup, max_attempts=1, target={"type": "command", "command": markup})
    follower = world.job(depends_on=[job.pk])
    (run_id,) = world.go(10).schedule().claim()
    world.finish(run_id, outcome="failed", output=markup, error=markup)
    pages = [
        console.submit(f"{JOBS}{job.pk}/change/", stdin=markup),
        console.submit(f"{JOBS}{job.pk}/pause/", reason=markup),
        console.post(f"{JOBS}preview/", schedule="after", depends_on=job.pk, timezone="UTC"),
        console.post(f"{JOBS}preview/", schedule="cron", cron=f"{markup} * * * *", timezone="UTC"),
        *(console.open(f"{JOBS}{job.pk}/{page}/") for page in ("change", "history", "backfill", "delete")),
        *map(console.open, [JOBS, f"{JOBS}{follower.pk}/", RUNS, f"{RUNS}{run_id}/"]),
    ]
    for shown in pages:
        assert "<blink" not in shown.html.lower()
        assert "&lt;blink" in shown.html.lower()
