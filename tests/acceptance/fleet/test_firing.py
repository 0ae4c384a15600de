"""Many schedulers and workers, with no leader."""

from collections import Counter

import pytest
from django.db import connection

from jobs import operations
from jobs.models import Job
from runs.db import clock
from runs.models import Attempt, Run
from tests.support.fleet import SECOND, caller, create, kill, stop, wait_until_idle
from tests.support.racing import uncommitted, waiting_for_locks
from tests.support.waiting import wait_for

pytestmark = pytest.mark.quick


@pytest.mark.postgres
def test_three_schedulers_and_three_workers_execute_each_fire_time_once(fleet):
    processes = fleet.start(schedulers=3, workers=3, flags=["--concurrency", 3])
    recorders = {fleet.http().open(): 60, fleet.command().open(): 4, fleet.task().open(): 10}
    tester = caller()
    times = [tester.now + (0.5 + n) * SECOND for n in range(3)]
    schedule = {"name": "job", "every_seconds": 1, "starts_at": times[0], "ends_at": times[-1]}
    job_ids = {
        recorder: operations.put_many(tester, [{**schedule, "target": recorder.target}] * count)
        for recorder, count in recorders.items()
    }

    wait_for(lambda: not Job.objects.exclude(status="completed").exists(), 60)
    wait_until_idle()
    stop(*processes)

    for recorder, ids in job_ids.items():
        seen = Counter((start.job_id, start.scheduled_for, start.attempt) for start in recorder.starts)
        assert seen == {(job_id, time, 1): 1 for job_id in ids for time in times}
    keys = {start.run_id: start.idempotency_key for recorder in recorders for start in recorder.starts}
    assert keys == {run.pk: str(run.idempotency_key) for run in Run.objects.all()}
    assert Counter(Attempt.objects.values_list("outcome", flat=True)) == {"succeeded": len(keys)}
    assert len(set(Attempt.objects.values_list("worker"))) > 1


@pytest.mark.postgres
def test_a_scheduler_killed_between_creating_a_run_and_advancing_its_job_stores_neither(fleet):
    recorder = fleet.http().open()
    job = create(recorder.target, run_at=clock.now())

    with uncommitted(lambda: connection.cursor().execute(f"LOCK {Job._meta.db_table} IN SHARE MODE")):
        (doomed,) = fleet.start(schedulers=1)
        wait_for(waiting_for_locks)
        kill(doomed)
    assert not Run.objects.exists()
    fleet.start(schedulers=1, workers=1)

    recorder.wait_for()
    wait_until_idle()
    assert [start.scheduled_for for start in recorder.starts] == [job.run_at]
    assert Job.objects.get().status == "completed"
