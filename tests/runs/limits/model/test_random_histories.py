"""No start exceeds a limit, no limit holds a run needlessly or for ever, and teams take turns."""

import pytest

from runs.leases.choosing.partitions import PartitionFinder
from runs.limits.gate import UNLIMITED, Gate
from runs.queue.key_holds import planning
from tests.runs.limits.model.machine import LEASE, TEAMS, SharedFleet
from tests.support.state_machines import explore


@pytest.fixture(autouse=True)
def short_leases(world, settings):
    settings.TICKBOOK_LEASE_SECONDS, settings.TICKBOOK_MAX_LEASE_SECONDS = LEASE, 2 * LEASE


@pytest.mark.slow
def test_limits_hold_whatever_workers_and_operators_do():
    explore(SharedFleet, examples=12, steps=30)


@pytest.fixture
def machine():
    machine = SharedFleet()
    yield machine
    machine.roll_back()


def two_teams_wait(machine, limit=None):
    jobs = [{"team": team, "every_seconds": 60, "limit": limit} for team in TEAMS[:2]]
    machine.create(jobs, quota=(None, None), queue=(None, None))
    for index in range(len(jobs)):
        machine.run_now(index, count=4)


@pytest.mark.parametrize(("setting", "number"), [((1, None), "max_running"), ((None, 1), "max_per_second")])
@pytest.mark.parametrize("name", ["queue", "quota", "key"])
def test_the_model_notices_an_open_gate(machine, monkeypatch, name, setting, number):
    def ignore_limit(gate, max_running, max_per_second):
        gate.room = UNLIMITED
        return gate

    monkeypatch.setattr(Gate, "limit", ignore_limit)
    monkeypatch.setattr(planning, "_count_startable", lambda line, gate, now: (len(line), None))
    two_teams_wait(machine, {"key": "a", number: 1} if name == "key" else None)
    if name == "queue":
        machine.set_queue("default", setting, paused=False)
    elif name == "quota":
        machine.set_quota(TEAMS[0], setting)
    with pytest.raises(AssertionError, match=f"'{name}'.* exceeded its {number}"):
        machine.worker_polls(1, outcome=None, count=0)


def test_the_model_notices_a_run_that_is_held_needlessly(machine, monkeypatch):
    monkeypatch.setattr(planning, "_count_startable", lambda line, gate, now: (0, None))
    two_teams_wait(machine, {"key": "a", "max_running": 1})
    with pytest.raises(AssertionError, match="was left, with a slot free"):
        machine.worker_polls(1, outcome=None, count=0)


def test_the_model_notices_a_team_that_loses_its_turn(machine, monkeypatch):
    monkeypatch.setattr(PartitionFinder, "note_served", lambda *args, **options: None)
    two_teams_wait(machine)
    machine.worker_polls(0, outcome=None, count=0)
    with pytest.raises(AssertionError, match="took the turn"):
        machine.worker_polls(0, outcome="succeeded", count=1)
