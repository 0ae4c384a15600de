"""`explain` and the console say which limit or slots a run waits for, and which runs hold them."""

import pytest

from runs.models import Run
from runs.protocol import ALL_KINDS, SlotPool
from runs.queue.operations import set_queue, set_quota
from tests.support.browser import JOBS, RUNS
from tests.support.console import console, console_clock, member  # noqa: F401
from tests.support.slots import add_runs, full_pool, report_slots, start_runs, team_job


def test_a_full_key_is_named_with_its_first_few_runs(world, ask, console):  # noqa: F811
    limit = {"key": "<b>db</b>", "max_running": 5}
    a, b, c, *_ = start_runs(world, team_job(world, limit=limit), 5)
    start_runs(world, team_job(world, "other", limit=limit))
    job = team_job(world, limit=limit)
    (run_id,) = add_runs(world.go(1), job)
    words = (
        f"The key “<b>db</b>” is at its limit of 5 running at once. "
        f"It is held by runs {a}, {b}, {c} and 2 more."
    )
    assert ask(job, 1, "waiting", words).other_runs == [a, b, c]
    page = console.open(f"{RUNS}{run_id}/")
    assert words in page.text
    assert {f"{RUNS}{pk}/" for pk in (a, b, c)} <= set(page.links)
    assert "Waiting For its limit key" in console.open(RUNS).text


@pytest.mark.parametrize(("running_allows", "waiting_allows"), [(1, 9), (9, 1)])
def test_the_strictest_number_of_a_key_is_given(world, ask, running_allows, waiting_allows):
    (holder,) = start_runs(world, team_job(world, limit={"key": "k", "max_running": running_allows}))
    job = team_job(world, limit={"key": "k", "max_running": waiting_allows})
    add_runs(world.go(1), job)
    ask(job, 1, "waiting", f"limit of 1 running at once. It is held by run {holder}.")


def test_a_quota_and_the_rates_are_named(world, ask, console):  # noqa: F811
    job = team_job(world, limit={"key": "k", "max_per_second": 0.5})
    a, b = start_runs(world, team_job(world), 2)
    set_quota(world.caller, job.team_id, {"max_running": 2, "max_per_second": 3})
    add_runs(world.go(1), job)
    ask(
        job,
        1,
        "waiting",
        f"The team's quota is at its limit of 2 running at once. It is held by runs {a} and {b}.",
        "The key “k” lets at most 0.5 start a second. The team's quota lets at most 3 start a second.",
    )
    add_runs(world, team_job(world))
    assert "Waiting For its team's quota" in console.open(RUNS).text


def test_slots_are_full_only_if_every_worker_of_the_queue_has_none_for_the_kind(world, ask):
    hung = team_job(world, host="hung.example.com")
    a, b = start_runs(world, hung, 2)
    (c,) = start_runs(world, team_job(world), worker="w2")
    job = team_job(world)
    add_runs(world.go(1), job)
    report_slots(world, full_pool(2, reserve=4), SlotPool("command", 16, 0, 4, 0))
    report_slots(world, SlotPool("http", 9, 0, 0, 0), name="elsewhere", queues=["mail"])
    for pools in ([], [SlotPool("http", 2, 1, 0, 0), full_pool(1, "command")]):
        report_slots(world, *pools, name="w2")
        assert "slots" not in ask(job, 1, "waiting", "waits for a free worker").detail
    report_slots(world, full_pool(1, ALL_KINDS, memory_short=True), name="w2")
    assert ask(job, 1, "waiting").sentences[-1] == (
        "The slots for HTTP requests are full in the queue default, with 3 in use. "
        "Memory is too short for more. "
        "4 reserve slots are kept for teams, jobs and hosts that have few slots. The workers are w1 and w2. "
        f"The slots are held by runs {a}, {b} and {c}. "
        f"Of these, 2 call hung.example.com and 2 belong to job {hung.pk}."
    )


def test_a_run_behind_one_that_has_no_slot_names_the_full_slots_too(world, ask):
    (holder,) = start_runs(world, team_job(world))
    job = team_job(world, overlap="queue")
    (first,) = add_runs(world.go(1), job)
    add_runs(world.go(2), job)
    world.schedule()
    report_slots(world, full_pool(1))
    ask(job, 2, "waiting", f"It waits for run {first}", f"The slots are held by run {holder}.")
    assert world.claim() == [first]
    assert "slots" not in ask(job, 2, "waiting", f"It waits for run {first}").detail


def test_a_viewer_learns_only_how_many_runs_other_teams_have(world, console, member):  # noqa: F811
    hidden = team_job(world, "payroll", "bank.example.com", limit={"key": "salaries", "max_running": 3})
    theirs = start_runs(world, hidden, 3)
    job = team_job(world)
    (own,) = start_runs(world, job)
    set_queue(world.caller, "default", {"max_running": 4})
    report_slots(world, full_pool(4))
    (run_id,) = add_runs(world.go(1), job)
    viewer, when = member("viewer"), world.now.isoformat()
    pages = [viewer.open(f"{RUNS}{run_id}/"), viewer.open(f"{JOBS}{job.pk}/explain/", at=when)]
    api = viewer.client.get(f"/api/v1/jobs/{job.pk}/explain/", {"at": when}).json()["detail"]
    for text in (api, *(page.text for page in pages)):
        assert text.count(f"held by run {own} and 3 runs of other teams.") == 2
        assert not any(word in text for word in ("bank", "salaries", "payroll", "Of these"))
    assert all({f"{RUNS}{pk}/" for pk in theirs}.isdisjoint(page.links) for page in pages)
    assert "3 call bank.example.com" in console.open(f"{RUNS}{run_id}/").text
    assert "w1" not in member(None, "default", "view_job").open(f"{JOBS}{job.pk}/explain/", at=when).text


def test_a_list_makes_no_more_queries_for_more_waiting_runs(world, console, queries):  # noqa: F811
    job = team_job(world)
    start_runs(world, job)
    report_slots(world, full_pool(1))
    counts = []
    for more in (1, 1, 20):
        add_runs(world, job, more)
        with queries() as seen:
            text = console.open(RUNS).text
        assert text.count("For a slot: all are in use") == Run.objects.count() - 1
        counts.append(len(seen))
    assert counts[1] == counts[2]
