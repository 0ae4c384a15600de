"""The overview shows each worker's slots and who has them, and says when runs wait for them."""

import pytest

from runs.loop.presence import Presence
from runs.models.states import ProcessRole
from runs.protocol import ALL_KINDS, SlotPool
from runs.queue.operations import set_quota
from tests.support.browser import JOBS, OVERVIEW
from tests.support.slots import add_runs, full_pool, report_slots, start_runs, team_job


@pytest.fixture
def overview(console, world):
    def show(*pools, browser=console):
        Presence(ProcessRole.SCHEDULER).heartbeat(world.now)
        report_slots(world, *pools)
        return browser.open(OVERVIEW)

    return show


def test_the_slots_show_by_team_and_by_the_main_job_and_host(world, overview, member):
    job = team_job(world, "payroll", "bank.example.com", name="Salaries")
    start_runs(world, job, 3)
    start_runs(world, team_job(world))
    pools = full_pool(3, reserve=2, reserve_used=1), SlotPool("command", 16, 7, 4, 0, memory_short=True)
    shown = overview(*pools)
    assert (
        "w1 HTTP requests 3 of 3 Full and 1 of 2 in reserve payroll: 3, default: 1 "
        "Mostly Salaries (3) and bank.example.com (3) Commands 7 of 16 Memory is short"
    ) in shown.text
    assert f"{JOBS}{job.pk}/" in shown.links
    shown = overview(*pools, browser=member("viewer"))
    assert "in reserve default: 1, other teams: 3 Commands Some are free" in shown.text
    assert not any(word in shown.html for word in ("payroll", "Salaries", "bank.example"))


def test_many_workers_show_as_totals_and_the_busiest(world, overview):
    for number in range(2, 101):
        report_slots(world, SlotPool("http", 100, number, 10, 0), name=f"w{number}")
    text = overview(SlotPool("http", 100, 1, 10, 0)).text.split("Who has them")[1]
    assert text.startswith(
        " All 100 workers HTTP requests 5,050 of 10,000 w100 HTTP requests 100 of 100 Full"
    )
    assert ("w89 " in text, "w88 " in text, "and 88 more workers" in text) == (True, False, True)


def test_all_is_not_well_while_runs_wait_for_full_slots(world, overview):
    job = team_job(world)
    (holder,) = start_runs(world, job)
    world.go(20)
    assert "All is well" in overview(full_pool(1)).text
    add_runs(world, job)
    world.go(22)
    assert "All is well" in overview(full_pool(1)).text
    world.go(23)
    assert (
        "1 thing needs attention The slots for HTTP requests are full in the queue default, with 1 in use. "
        f"The slots are held by run {holder}. A due run has waited 3 s."
    ) in overview(full_pool(1)).text


def test_slots_that_all_kinds_share_are_one_concern(world, overview):
    job = team_job(world)
    start_runs(world, job)
    add_runs(world, job)
    add_runs(world.go(5), world.job(10**6, target={"type": "command", "command": ["true"]}))
    world.go(20)
    text = overview(full_pool(1, ALL_KINDS)).text
    assert "1 thing needs attention The slots for all targets are full" in text
    assert "A due run has waited 20 s." in text


def test_a_burst_of_quick_runs_is_no_concern(world, overview):
    add_runs(world, team_job(world), 3)
    world.go(20).claim(free=1)
    assert "All is well" in overview(full_pool(1)).text


@pytest.mark.parametrize("held_by", ["key", "quota"])
def test_runs_that_a_limit_holds_are_not_behind(world, overview, held_by):
    job = team_job(world, limit={"key": "db", "max_running": 1} if held_by == "key" else None)
    start_runs(world, job)
    if held_by == "quota":
        set_quota(world.caller, job.team_id, {"max_running": 1})
    add_runs(world, job, 2)
    world.go(100).renew()
    text = overview(full_pool(1)).text
    assert ("All is well" in text, "Backlog 0" in text) == (True, True)
    assert ("A team's quota holds further runs" in text) == (held_by == "quota")
