"""Dependents fire once per success, though schedulers die."""

from collections import Counter

import pytest
from django.db import connection

from jobs.scheduler import fire_dependents
from runs import clock
from runs.models import Notice, Run
from tests.support.fleet import create, ended, kill, run_now, wait_until_idle
from tests.support.racing import uncommitted, waiting_for_locks
from tests.support.waiting import wait_for


def diamond(witness):
    """One job fans out to three, and those fan in to one."""
    top = create(witness.target)
    middle = [create(witness.target, depends_on=[top.pk]) for _ in range(3)]
    return [top, *middle, create(witness.target, depends_on=[job.pk for job in middle])]


def assert_each_ran_once(witness, jobs, causes):
    wait_for(lambda: not Notice.objects.exists())
    wait_until_idle()
    seen = Counter((start.job_id, start.scheduled_for) for start in witness.starts)
    assert seen == {(job.pk, cause.scheduled_for): 1 for job in jobs for cause in causes}
    assert Run.objects.count() == len(seen)


@pytest.mark.both_databases
def test_fan_out_and_fan_in_while_schedulers_are_killed(fleet):
    witness = fleet.http().open()
    jobs, causes = diamond(witness), []
    processes = fleet.start(schedulers=3, workers=2)

    for doomed, starts_before_kill in zip(processes[:2], (1, 4), strict=True):
        causes.append(run_now(jobs[0]))
        witness.wait_for(5 * (len(causes) - 1) + starts_before_kill)
        kill(doomed)
        witness.wait_for(5 * len(causes))

    assert_each_ran_once(witness, jobs, causes)


@pytest.mark.postgres
def test_a_scheduler_killed_between_firing_dependents_and_deleting_the_notice_leaves_it_to_the_next(fleet):
    witness = fleet.http().open()
    jobs = diamond(witness)
    fleet.worker()
    cause = ended(run_now(jobs[0]))

    for runs_before, runs_after in ((1, 4), (4, 5)):
        with uncommitted(lambda: connection.cursor().execute(f"LOCK {Notice._meta.db_table} IN SHARE MODE")):
            (doomed,) = fleet.start(schedulers=1)
            wait_for(waiting_for_locks)
            kill(doomed)
        assert Run.objects.count() == runs_before
        wait_for(lambda: fire_dependents(clock.now()))
        witness.wait_for(runs_after)
        wait_until_idle()

    assert_each_ran_once(witness, jobs, [cause])
