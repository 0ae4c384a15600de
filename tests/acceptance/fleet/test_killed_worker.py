"""A lease lasts for as long as its worker does."""

import signal

import pytest

from runs.db import clock
from runs.models import Run
from tests.support.fleet import SHORT_LEASE, ended, enqueue, history, kill, pid_of, stop
from tests.support.processes import descendants, living
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres


def test_heartbeats_keep_runs_until_their_worker_is_killed_and_then_they_finish_elsewhere(fleet):
    recorders = fleet.each_kind()
    runs = [enqueue(recorder.target) for recorder in recorders]
    at_most_once = fleet.command()
    fragile = enqueue(at_most_once.target, max_attempts=1)
    doomed = fleet.worker(env=SHORT_LEASE)
    pids = {recorder.wait_for()[0].pid for recorder in [*recorders[1:], at_most_once]}
    recorders[0].wait_for()
    lease_ends = max(Run.objects.values_list("lease_expires_at", flat=True))
    survivor = fleet.worker()

    # The survivor's reaper looks every second.
    wait_for(lambda: (clock.now() - lease_ends).total_seconds() > 1.5)
    assert [history(run) for run in runs] == [["running", "under way"]] * 3
    children = descendants(doomed.pid)
    assert pids <= children

    kill(doomed)
    wait_for(lambda: not living(children))
    for recorder, run in zip(recorders, runs, strict=True):
        recorder.open()
        assert history(ended(run)) == ["succeeded", "lost", "succeeded"]
        assert [pid_of(attempt) for attempt in ended(run).attempts] == [doomed.pid, survivor.pid]
        key = str(run.idempotency_key)
        assert [(start.idempotency_key, start.attempt) for start in recorder.starts] == [(key, 1), (key, 2)]
    assert history(ended(fragile)) == ["failed", "lost"]
    assert len(at_most_once.starts) == 1


def test_a_worker_that_was_frozen_past_its_lease_stops_its_run_and_overwrites_nothing(fleet):
    fleet.unexpected.remove("The database failed")  # if it freezes inside a transaction
    recorder = fleet.command()
    run = enqueue(recorder.target)
    frozen = fleet.worker(env=SHORT_LEASE)
    recorder.wait_for()
    frozen.signal(signal.SIGSTOP)
    survivor = fleet.worker()
    stale, current = recorder.wait_for(2)

    frozen.signal(signal.SIGCONT)
    wait_for(lambda: not living([stale.pid]))
    stop(frozen)

    assert history(run) == ["running", "lost", "under way"]
    assert living([current.pid])
    recorder.open()
    assert history(ended(run)) == ["succeeded", "lost", "succeeded"]
    assert pid_of(ended(run).attempts[1]) == survivor.pid
