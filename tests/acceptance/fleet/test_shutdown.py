"""What SIGTERM does to a worker."""

import signal

import pytest

from tests.support.fleet import ended, enqueue, pid_of, stop, story
from tests.support.processes import descendants, living

pytestmark = pytest.mark.postgres


def test_it_claims_no_more_lets_runs_finish_and_is_cut_short_by_a_second_signal(fleet):
    finishing, endless = fleet.each_kind(), fleet.command()
    runs = [enqueue(witness.target) for witness in finishing]
    unfinished = enqueue(endless.target)
    worker = fleet.worker(env={"TICKBOOK_SHUTDOWN_SECONDS": 600})
    for witness in (*finishing, endless):
        witness.wait_for()

    worker.signal(signal.SIGTERM)
    worker.wait_for_log("Stopping")
    too_late = fleet.http().open()
    unclaimed = enqueue(too_late.target)
    for witness, run in zip(finishing, runs, strict=True):
        witness.open()
        assert story(ended(run)) == ["succeeded", "succeeded"]
    assert story(unfinished) == ["running", "under way"]

    stop(worker)
    assert story(unfinished) == ["waiting", "interrupted"]
    assert story(unclaimed) == ["waiting"]
    assert not too_late.starts


def test_runs_that_outlast_the_grace_are_interrupted_and_go_on_elsewhere_with_no_attempt_spent(fleet):
    witnesses = fleet.each_kind()
    runs = [enqueue(witness.target, max_attempts=2, backoff_seconds=600) for witness in witnesses]
    at_most_once = fleet.command()
    fragile = enqueue(at_most_once.target, max_attempts=1)
    leaving = fleet.worker(env={"TICKBOOK_SHUTDOWN_SECONDS": 0.5})
    for witness in (*witnesses, at_most_once):
        witness.wait_for()
    children = descendants(leaving.pid)

    stop(leaving)

    assert not living(children)
    assert [story(run) for run in runs] == [["waiting", "interrupted"]] * 3
    assert story(fragile) == ["failed", "interrupted"]
    successor = fleet.worker()
    for witness, run in zip(witnesses, runs, strict=True):
        witness.open()
        run = ended(run)
        assert (story(run), run.attempts_spent) == (["succeeded", "interrupted", "succeeded"], 1)
        assert pid_of(run.attempts[1]) == successor.pid
        assert [start.idempotency_key for start in witness.starts] == [str(run.idempotency_key)] * 2


def test_a_worker_that_says_it_is_running_is_ready_for_the_signal(fleet):
    worker = fleet.deployment.start("run_worker")
    while worker.running and "is running" not in worker.log:
        pass  # A pause between looks would hide the gap.
    stop(worker)
