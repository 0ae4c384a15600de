"""Limits are on the whole fleet, and not on each worker."""

import time

import pytest

from runs.db import clock
from runs.models import Run
from runs.queue.operations import set_queue
from tests.support.fleet import SECOND, backfill, caller, create, ended, run_now, stop

RATE = 20
BURST = 1 + RATE / 10  # a tenth of a second's unused rate is kept


def assert_within_rate(recorder, since):
    """Check the rate. A busy machine can delay and bunch requests, but cannot make one early."""
    starts = recorder.starts
    for count, at in enumerate(sorted(start.at for start in starts), 1):
        assert count <= (at - since) * RATE + BURST
    begun = Run.objects.filter(pk__in=[start.run_id for start in starts])
    claims = list(begun.values_list("claimed_at", flat=True))
    for first in claims:
        assert sum(first <= claim <= first + SECOND for claim in claims) <= RATE + BURST


@pytest.mark.both_databases
def test_three_workers_share_each_limit_and_on_time_runs_are_not_delayed(fleet):
    env = {"TICKBOOK_CATCHUP_PER_SECOND": RATE}
    processes = fleet.start(schedulers=1, workers=3, flags=["--queues", "*"], env=env)
    narrow, metered, backlog = fleet.command(seconds=0.1), fleet.http().open(), fleet.http().open()
    set_queue(caller(), "narrow", {"max_running": 2})
    set_queue(caller(), "metered", {"max_per_second": RATE, "paused": True})
    narrow_job, metered_job = create(narrow.target, queue="narrow"), create(metered.target, queue="metered")
    narrow_runs = [run_now(narrow_job) for _ in range(10)]
    for _ in range(2 * RATE):
        run_now(metered_job)

    assert not metered.starts
    metered_since = time.time()
    set_queue(caller(), "metered", {"paused": False})
    backlog_since = time.time()
    backlog_times = backfill(backlog.target, 100 * RATE, priority=10)
    backlog.wait_for()
    narrow.wait_for(2)

    on_time = fleet.http().open()
    create(on_time.target, run_at=clock.now())
    on_time.wait_for()
    assert len(backlog.starts) < len(backlog_times)
    assert len(narrow.starts) == 2

    narrow.open()
    assert {ended(run).status for run in narrow_runs} == {"succeeded"}
    metered.wait_for(2 * RATE)
    backlog.wait_for(2 * RATE)
    stop(*processes)

    assert {start.lock_number for start in narrow.starts} == {0, 1}
    assert_within_rate(metered, metered_since)
    assert_within_rate(backlog, backlog_since)
    caught_up = sorted(start.scheduled_for for start in backlog.starts)
    assert caught_up == backlog_times[: len(caught_up)]
