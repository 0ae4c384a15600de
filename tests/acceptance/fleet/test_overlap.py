"""A job that may not overlap neither does so nor gets stuck, whatever is killed."""

import pytest

from jobs import operations
from runs.db import clock
from runs.models import Run
from tests.support.fleet import SECOND, SHORT_LEASE, caller, create, kill, wait_until_idle
from tests.support.waiting import wait_for


@pytest.mark.both_databases
def test_skip_queue_and_replace_hold_across_kills_and_restarts(fleet):
    processes = fleet.start(schedulers=2, workers=2, env=SHORT_LEASE)
    recorders = {policy: fleet.command(seconds=0.05) for policy in ("skip", "queue", "replace")}
    jobs = {
        policy: create(recorder.target, every_seconds=1, overlap=policy, max_attempts=10)
        for policy, recorder in recorders.items()
    }
    runs = {policy: Run.objects.filter(job_id=job.pk) for policy, job in jobs.items()}

    wait_for(runs["skip"].filter(status="skipped", reason="overlap").exists)
    wait_for(runs["queue"].filter(stage="held", has_turn=False).exists)
    wait_for(runs["replace"].filter(status="cancelled", reason="replaced").exists)
    recorders["skip"].wait_for()
    recorders["queue"].wait_for()
    recorders["replace"].wait_for(2)
    # New processes know nothing of the runs under way but what the database says.
    kill(*processes[:2])
    restarted = fleet.start(schedulers=2, workers=2)
    kill(*processes[2:], restarted[0])
    killed_at = clock.now()
    for policy in ("skip", "queue"):
        first, again = recorders[policy].wait_for(2)[:2]
        assert (again.idempotency_key, again.attempt) == (first.idempotency_key, 2)

    for recorder in recorders.values():
        recorder.open()
    for policy, job in jobs.items():
        wait_for(runs[policy].filter(status="succeeded", scheduled_for__gt=killed_at).exists, 60)
        operations.pause(caller(), job.pk)
    wait_until_idle()

    for policy, job in jobs.items():
        assert {start.lock_number for start in recorders[policy].starts} == {0}
        began = [start.scheduled_for for start in recorders[policy].starts]
        assert began == sorted(began)
        recorded = sorted(runs[policy].values_list("scheduled_for", flat=True))
        assert recorded == [job.next_run_at + n * SECOND for n in range(len(recorded))]
    assert set(runs["queue"].exclude(reason="paused").values_list("status", flat=True)) == {"succeeded"}
