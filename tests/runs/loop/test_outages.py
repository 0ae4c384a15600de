"""A loop treats the database as down until it commits a write again."""

import logging
from types import SimpleNamespace

import pytest
from django import db

from runs.loop import outage_log, runner
from runs.loop.runner import Loop, LoopStep
from runs.models import Process, Queue
from tests.support.full_disk import refusing_writes

pytestmark = pytest.mark.usefixtures("transactional_db")


@pytest.fixture
def run_for(monkeypatch):
    """`run_for(loop, seconds)` steps the loop on a clock of the test's own."""
    time = SimpleNamespace(now=1000.0, monotonic=lambda: time.now)
    monkeypatch.setattr(runner, "time", time)
    monkeypatch.setattr(outage_log, "time", time)

    def run_for(loop, seconds):
        for _ in range(round(seconds / 0.25)):
            time.now += 0.25
            loop.run_due()

    return run_for


@pytest.fixture
def logged(caplog):
    caplog.set_level(logging.INFO, "runs.loop")
    return lambda: [record.getMessage() for record in caplog.records if record.name.startswith("runs.loop.")]


def write(now):
    Queue.objects.filter(name="none").update(name="none")
    return 0


def recording(calls):
    return lambda now: calls.append(now) or 0


def test_reads_that_work_do_not_end_an_outage(run_for, logged):
    reaped = []
    loop = Loop([LoopStep(write, 1), LoopStep(recording(reaped), 1, after_outage=3)])
    with refusing_writes():
        run_for(loop, 1)
        began = loop.down_since
        run_for(loop, 30)
        with loop.catch_failures():
            Queue.objects.exists()
        assert began is not None
        assert loop.down_since == began

    run_for(loop, 2.5)
    assert loop.down_since is None
    assert not reaped
    run_for(loop, 10)
    assert reaped
    assert not Process.objects.exists()
    failed, recovered = logged()
    assert "The database's disk is full." in failed
    assert recovered == "The database takes writes again."


def test_a_disk_that_takes_some_writes_is_logged_once_and_nothing_is_reaped(run_for, logged):
    reaped = []
    loop = Loop([LoopStep(write, 1), LoopStep(recording(reaped), 1, after_outage=3)])
    with refusing_writes("UPDATE"):
        run_for(loop, 30)
    assert len(logged()) == 1
    assert not reaped


def test_a_step_can_insist_on_a_trial_write(run_for):
    reaped = []
    loop = Loop([LoopStep(recording(reaped), 1, check_writes_first=True)])
    with refusing_writes():
        run_for(loop, 5)
    assert not reaped
    run_for(loop, 2)
    assert reaped


def test_a_full_disk_is_named_even_if_the_outage_began_otherwise(run_for, logged):
    loop = Loop([LoopStep(write, 1)])
    with loop.catch_failures():
        raise db.OperationalError("connection refused")
    with refusing_writes():
        run_for(loop, 5)
    assert ["disk is full" in line for line in logged()] == [False, True]


def test_any_other_outage_ends_with_the_first_write(run_for, logged):
    loop = Loop([LoopStep(write, 0.25)])
    with loop.catch_failures():
        raise db.OperationalError("connection refused")
    run_for(loop, 1)
    assert logged() == [
        "The database failed; trying again. connection refused",
        "The database answers again.",
    ]


def test_a_long_wait_with_no_error_gives_workers_time_to_renew_too(run_for):
    reaped, waits = [], []

    def wait_for_a_lock(now):
        runner.time.now += waits.pop() if waits else 0
        return 0

    loop = Loop([LoopStep(wait_for_a_lock, 1), LoopStep(recording(reaped), 1, after_outage=3)])
    run_for(loop, 5)
    waits.append(40)
    while waits:
        reaped.clear()
        run_for(loop, 0.25)
    run_for(loop, 2.5)
    assert not reaped
    run_for(loop, 2)
    assert reaped
