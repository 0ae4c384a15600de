"""Dependents fire once per success, though schedulers die."""

from collections import Counter

import pytest
from django.db import connection

from jobs.scheduler.dependents import fire_dependents
from runs.db import clock
from runs.models import Run, RunEnded
from tests.support.fleet import create, ended, kill, run_now, wait_until_idle
from tests.support.racing import uncommitted, waiting_for_locks
from tests.support.waiting import wait_for


def diamond(recorder):
    """Create one job that fans out to three, which fan in to one."""
    top = create(recorder.target)
    middle = [create(recorder.target, depends_on=[top.pk]) for _ in range(3)]
    return [top, *middle, create(recorder.target, depends_on=[job.pk for job in middle])]


def assert_each_ran_once(recorder, jobs, causes):
    wait_for(lambda: not RunEnded.objects.exists())
    wait_until_idle()
    seen = Counter((start.job_id, start.scheduled_for) for start in recorder.starts)
    assert seen == {(job.pk, cause.scheduled_for): 1 for job in jobs for cause in causes}
    assert Run.objects.count() == len(seen)


@pytest.mark.both_databases
def test_fan_out_and_fan_in_while_schedulers_are_killed(fleet):
    recorder = fleet.http().open()
    jobs, causes = diamond(recorder), []
    processes = fleet.start(schedulers=3, workers=2)

    for doomed, starts_before_kill in zip(processes[:2], (1, 4), strict=True):
        causes.append(run_now(jobs[0]))
        recorder.wait_for(5 * (len(causes) - 1) + starts_before_kill)
        kill(doomed)
        recorder.wait_for(5 * len(causes))

    assert_each_ran_once(recorder, jobs, causes)


@pytest.mark.postgres
def test_dependents_fire_once_if_a_scheduler_is_killed_before_its_commit(fleet):
    recorder = fleet.http().open()
    jobs = diamond(recorder)
    fleet.worker()
    cause = ended(run_now(jobs[0]))

    for runs_before, runs_after in ((1, 4), (4, 5)):
        with uncommitted(
            lambda: connection.cursor().execute(f"LOCK {RunEnded._meta.db_table} IN SHARE MODE")
        ):
            (doomed,) = fleet.start(schedulers=1)
            wait_for(waiting_for_locks)
            kill(doomed)
        assert Run.objects.count() == runs_before
        wait_for(lambda: fire_dependents(clock.now()))
        recorder.wait_for(runs_after)
        wait_until_idle()

    assert_each_ran_once(recorder, jobs, [cause])
