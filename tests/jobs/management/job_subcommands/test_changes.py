"""`job pause`, `resume`, `cancel`, `run` and `backfill`."""

import os
import pwd

import pytest

from jobs.management.lookups import shell_caller
from jobs.models import Job
from tests.support.browser import JOBS, Browser
from tests.support.stepping import at, history


@pytest.mark.parametrize("thorough", [False, True], ids=["plain", "cancel waiting and backfill"])
def test_the_api_the_form_the_bulk_action_and_the_command_pause_and_resume_alike(
    shell, api, admin_client, world, thorough
):
    jobs = [world.job(10, timezone="Asia/Tokyo") for _ in range(5)]
    by_api, by_form, *in_bulk, by_command = (job.pk for job in jobs)

    def everywhere(verb, switch, **fields):
        ticked = {switch: "on"} if thorough else {}
        api.post(f"jobs/{by_api}/{verb}/", {**fields, switch: thorough})
        Browser(admin_client).post(f"{JOBS}{by_form}/{verb}/", **fields, **ticked)
        Browser(admin_client).post(f"{JOBS}{verb}/?id={in_bulk[0]}&id={in_bulk[1]}", **fields, **ticked)
        flags = [f"--{name}={value}" for name, value in fields.items()]
        shown = shell.json(verb, by_command, *flags, *(f"--{name.replace('_', '-')}" for name in ticked))
        assert shown == api.get(f"jobs/{by_command}/")
        states = [state(job) for job in Job.objects.all()]
        assert states == [states[0]] * 5
        return states[0]

    def state(job):
        events = list(job.events.order_by("id").values_list("action", "at", "reason", "changes"))
        return job.status, job.next_run_at, job.paused_until, job.pause_reason, history(job), events

    world.go(10).schedule().go(25)
    paused = everywhere("pause", "cancel_waiting", reason=" Upgrade ", until="2027-01-01T10:00")
    assert paused[:4] == ("paused", None, at(3600), "Upgrade")
    world.go(45).schedule()
    assert everywhere("resume", "backfill")[:4] == ("active", at(50), None, "")
    world.schedule()
    expected = (
        dict.fromkeys((10, 20, 30, 40), "waiting") if thorough else {10: "waiting", 20: "skipped paused"}
    )
    if thorough:
        expected[10] = "cancelled paused"
    assert [history(job) for job in jobs] == [expected] * 5


def test_each_says_what_it_did_as_the_os_user(shell, world):
    job = world.job(10, key="a")
    world.go(5)
    assert "was not paused, and is unchanged" in shell("resume", "a")
    assert "is paused until someone resumes it" in shell("pause", "a")
    world.go(25)
    span = ("--start", "2027-01-01T00:00:10", "--end", "2027-01-01T00:00:10")
    assert shell("backfill", "a", *span, "--dry-run").startswith("Would queue 1 run ")
    assert shell.json("backfill", "a", *span) == {"count": 1}
    assert "Queued 1 run to backfill the pause. Next run: 2027-01-01 00:00:30" in shell(
        "resume", "a", "--backfill"
    )
    assert "is cancelled" in shell("cancel", "a")
    assert "This job is cancelled" in shell.refusal("resume", "a")
    assert set(job.events.exclude(action="created").values_list("actor", flat=True)) == {shell_caller().name}


def test_a_pause_is_replaced_only_if_asked_and_its_backfill_can_be_counted(shell, world):
    world.job(10, key="a")
    world.go(5)
    shell("pause", "a", "--reason", "Broken")
    timed = ("pause", "a", "--until", "2027-01-01T01:00")
    assert "already paused by" in shell.refusal(*timed)
    assert "until 2027-01-01 01:00" in shell(*timed, "--replace")
    assert "until 2027-01-01 01:00" in shell("pause", "a")
    assert "add --replace" in shell.notes
    assert "until someone resumes it" in shell("pause", "a", "--replace")
    world.go(25)
    assert shell.json("resume", "a", "--backfill", "--dry-run") == {"count": 2}
    assert "Give both" in shell.refusal("resume", "a", "--dry-run")
    assert shell.json("show", "a")["status"] == "paused"


def test_the_actor_is_the_account_of_the_process_or_its_number(db, monkeypatch):
    monkeypatch.setenv("USER", "someone-else")
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: pwd.struct_passwd((f"user{uid}", *[""] * 6)))
    assert shell_caller().name == f"user{os.getuid()}"
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert shell_caller().name == f"uid {os.getuid()}"


def test_a_run_with_a_key_is_made_once(shell, api, world):
    job = world.job(10, overlap="skip")
    run = shell.json("run", job.pk, "--idempotency-key", "deploy", "--scheduled-for", "2026-12-31T06:00")
    assert (run, run["scheduled_for"]) == (api.get(f"runs/{run['id']}/"), "2026-12-31T06:00:00Z")
    assert "No live worker" in shell.notes
    assert f"Run {run['id']} " in shell("run", job.pk, "--idempotency-key", "deploy")
    assert f"skipped, because run {run['id']}" in shell.refusal("run", job.pk, "--wait")
