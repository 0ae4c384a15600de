"""`job pause`, `resume`, `cancel`, `run` and `backfill`."""

import os
import pwd

import pytest

from jobs.management.lookups import shell_caller
from jobs.models import Job
from tests.support.browser import JOBS, Browser
from tests.support.stepping import at, history


@pytest.mark.parametrize("with_switch", [False, True], ids=["plain", "cancel waiting and backfill"])
def test_the_api_the_form_the_bulk_action_and_the_command_pause_and_resume_alike(
    terminal, api, admin_client, world, with_switch
):
    jobs = [world.job(10, timezone="Asia/Tokyo") for _ in range(5)]
    by_api, by_form, *in_bulk, by_command = (job.pk for job in jobs)

    def apply_through_each_interface(verb, switch, **fields):
        ticked = {switch: "on"} if with_switch else {}
        api.post(f"jobs/{by_api}/{verb}/", {**fields, switch: with_switch})
        Browser(admin_client).post(f"{JOBS}{by_form}/{verb}/", **fields, **ticked)
        Browser(admin_client).post(f"{JOBS}{verb}/?id={in_bulk[0]}&id={in_bulk[1]}", **fields, **ticked)
        flags = [f"--{name}={value}" for name, value in fields.items()]
        shown = terminal.json(verb, by_command, *flags, *(f"--{name.replace('_', '-')}" for name in ticked))
        assert shown == api.get(f"jobs/{by_command}/")
        states = [state(job) for job in Job.objects.all()]
        assert states == [states[0]] * 5
        return states[0]

    def state(job):
        events = list(job.events.order_by("id").values_list("action", "at", "reason", "changes"))
        return job.status, job.next_run_at, job.paused_until, job.pause_reason, history(job), events

    world.go(10).schedule().go(25)
    paused = apply_through_each_interface(
        "pause", "cancel_waiting", reason=" Upgrade ", until="2027-01-01T10:00"
    )
    assert paused[:4] == ("paused", None, at(3600), "Upgrade")
    world.go(45).schedule()
    assert apply_through_each_interface("resume", "backfill")[:4] == ("active", at(50), None, "")
    world.schedule()
    expected = (
        dict.fromkeys((10, 20, 30, 40), "waiting") if with_switch else {10: "waiting", 20: "skipped paused"}
    )
    if with_switch:
        expected[10] = "cancelled paused"
    assert [history(job) for job in jobs] == [expected] * 5


def test_each_subcommand_reports_its_result_and_is_audited_as_the_os_user(terminal, world):
    job = world.job(10, key="a")
    world.go(5)
    assert "was not paused, and is unchanged" in terminal("resume", "a")
    assert "is paused until someone resumes it" in terminal("pause", "a")
    world.go(25)
    span = ("--start", "2027-01-01T00:00:10", "--end", "2027-01-01T00:00:10")
    assert terminal("backfill", "a", *span, "--dry-run").startswith("Would queue 1 run ")
    assert terminal.json("backfill", "a", *span) == {"count": 1}
    assert "Queued 1 run to backfill the pause. Next run: 2027-01-01 00:00:30" in terminal(
        "resume", "a", "--backfill"
    )
    assert "is cancelled" in terminal("cancel", "a")
    assert "This job is cancelled" in terminal.refusal("resume", "a")
    assert set(job.events.exclude(action="created").values_list("actor", flat=True)) == {shell_caller().name}


def test_a_pause_is_replaced_only_if_asked_and_its_backfill_can_be_counted(terminal, world):
    world.job(10, key="a")
    world.go(5)
    terminal("pause", "a", "--reason", "Broken")
    timed = ("pause", "a", "--until", "2027-01-01T01:00")
    assert "already paused by" in terminal.refusal(*timed)
    assert "until 2027-01-01 01:00" in terminal(*timed, "--replace")
    assert "until 2027-01-01 01:00" in terminal("pause", "a")
    assert "add --replace" in terminal.notes
    assert "until someone resumes it" in terminal("pause", "a", "--replace")
    world.go(25)
    assert terminal.json("resume", "a", "--backfill", "--dry-run") == {"count": 2}
    assert "Give both" in terminal.refusal("resume", "a", "--dry-run")
    assert terminal.json("show", "a")["status"] == "paused"


def test_the_actor_is_the_os_user_or_its_uid(db, monkeypatch):
    monkeypatch.setenv("USER", "someone-else")
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: pwd.struct_passwd((f"user{uid}", *[""] * 6)))
    assert shell_caller().name == f"user{os.getuid()}"
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert shell_caller().name == f"uid {os.getuid()}"


def test_a_run_with_a_key_is_made_once(terminal, api, world):
    job = world.job(10, overlap="skip")
    run = terminal.json("run", job.pk, "--idempotency-key", "deploy", "--scheduled-for", "2026-12-31T06:00")
    assert (run, run["scheduled_for"]) == (api.get(f"runs/{run['id']}/"), "2026-12-31T06:00:00Z")
    assert "No live worker" in terminal.notes
    assert f"Run {run['id']} " in terminal("run", job.pk, "--idempotency-key", "deploy")
    assert f"skipped, because run {run['id']}" in terminal.refusal("run", job.pk, "--wait")
