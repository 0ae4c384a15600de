"""An explanation reads little, however long the job's history and audit trail are."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import explaining, operations
from jobs.models import AuditAction, Job
from jobs.operations import audit
from jobs.scheduler.job_timing import timing_of
from runs import queue
from runs.queue import Skip
from tests.support.plans import most_rows_read, steps_taken
from tests.support.stepping import at

LONG = 6000


@pytest.fixture
def statements(unused_tables, world, monkeypatch):
    """Return the SQL of questions about the distant past, which together use every way to find a run."""
    monkeypatch.setattr("jobs.explaining.run_lookup.MAX_RUNS_SEARCHED", 20)
    monkeypatch.setattr("jobs.operations.job_history.MAX_EVENTS_SEARCHED", 20)
    job = world.job(10, overlap="skip", max_attempts=1)
    follower = world.job(depends_on=[job.pk])
    (first,) = world.go(10).schedule().claim()
    world.go(20).schedule().finish(first, outcome="failed")
    world.go(30).schedule()
    operations.cancel(world.caller, job.pk)
    world.go(10 * LONG + 100)
    for stored in Job.objects.all():
        new_runs = [timing_of(stored).new_run(at(10 * step)) for step in range(10, LONG)]
        for new_run in new_runs:
            new_run.skip = Skip("misfire")
        queue.enqueue(new_runs, world.now)
        audit.record_all([audit.event_row(world.caller, stored.pk, AuditAction.RUN_NOW, run=1)] * LONG)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    found = []
    for asked in (job, follower):
        for time in (10, 15, 20, 30, 5 * LONG + 1):
            with CaptureQueriesContext(connection) as seen:
                explaining.explain(world.caller, Job.objects.get(pk=asked.pk), at(time))
            assert len(seen) <= 40
            found += [query["sql"] for query in seen]
    return found


@pytest.mark.postgres
def test_no_statement_goes_through_a_history_on_postgresql(statements):
    for sql in statements:
        assert most_rows_read(sql) < 100, sql


@pytest.mark.sqlite
def test_no_statement_goes_through_a_history_on_sqlite(statements):
    for sql in statements:
        assert steps_taken(sql) < LONG, sql
