"""A run waits for a worker that has its task."""

import pytest

from runs import leases
from runs.models import Incident, Run
from runs.protocol import Capacity, ClaimRequest
from runs.queue import operations as run_operations
from runs.queue import wait_reasons
from tests.support.recording_targets import task
from tests.support.stepping import seconds, times

MISSING = {"outcome": "failed", "error": "There is no such task.", "task_missing": True}


def start(world, **fields):
    world.job(run_at=world.now, target=task("fail"), **fields)
    world.schedule()
    return Run.objects.get().pk


def test_it_spends_no_attempt_says_why_it_waits_and_runs_on_a_worker_that_has_it(world):
    run_id = start(world, max_attempts=1, misfire="skip")
    for second in (0, 1, 2):
        world.finish(*world.go(second).claim(worker="old"), **MISSING)
    run = Run.objects.get()
    assert (run.status, run.attempts, run.attempts_spent) == ("waiting", [], 0)
    assert wait_reasons.reasons_for(run, world.now, seconds)[0].text == (
        "It waits for a worker that has the task tests.sample_tasks.fail: old lacks it. "
        "It fails if none has taken it by 3600.0."
    )

    assert world.go(3).claim(worker="new") == [run_id]
    world.finish(run_id)
    run = Run.objects.get()
    assert (run.status, run.attempt, run.task_missing_since) == ("succeeded", 1, None)


def test_other_workers_get_to_try_first(world):
    run_id = start(world)
    world.finish(*world.claim(worker="old"), **MISSING)
    request = ClaimRequest("old", {"*"}, {"python": Capacity(1)}, defer_missing_tasks=True)
    assert not leases.claim(request, world.go(1.5).schedule().now).claims
    assert [claim.run_id for claim in leases.claim(request, world.go(2.5).now).claims] == [run_id]


@pytest.mark.slow
def test_it_is_reported_once_as_late_and_fails_after_an_hour(world):
    start(world)
    while (run := Run.objects.get()).status == "waiting":
        world.finish(*world.go(seconds(run.ready_at)).claim(), **MISSING)
    world.schedule()

    assert 3600 <= seconds(run.finished_at) <= 3630
    assert (run.status, [attempt.error for attempt in run.attempts]) == ("failed", [MISSING["error"]])
    late = Incident.objects.get(trouble="missed")
    assert (late.count, late.cause.partition(".")[0]) == (1, "No worker of the queue default has its task")

    run_operations.retry(world.caller, run.pk)
    world.finish(*world.claim(), **MISSING)
    assert Run.objects.get().status == "waiting"


@pytest.mark.parametrize(
    ("misfire", "missed"), [("run_all", [100, 200, 300]), ("run_latest", [300]), ("skip", [])]
)
def test_scheduled_runs_that_wait_past_their_grace_follow_misfire(world, misfire, missed):
    world.job(every=100, target=task("fail"), misfire=misfire)
    for second in range(100, 360, 25):
        world.finish(*world.go(second).schedule().claim(worker="old"), **MISSING)
    world.go(399).schedule()

    for fire_time in missed:
        run_ids = world.claim(worker="new")
        assert times(run_ids) == [fire_time]
        world.finish(*run_ids)
    assert world.claim(worker="new") == []


def test_a_retry_by_hand_starts_the_hour_again(world):
    run_id = start(world)
    world.finish(*world.claim(), **MISSING)
    run_operations.cancel(world.caller, run_id)
    run_operations.retry(world.go(5000).caller, run_id)
    world.finish(*world.claim(), **MISSING)
    assert Run.objects.get().status == "waiting"
