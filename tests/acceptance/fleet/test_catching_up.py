"""A job's backfilled runs go one at a time on real workers, and its pause holds them."""

import pytest

from jobs import operations
from runs.models import OverlapCheck, Run
from tests.support.fleet import backfill, caller, ended, enqueue, wait_until_idle
from tests.support.waiting import wait_for


@pytest.mark.both_databases
def test_two_workers_run_a_backfill_in_order_and_stop_for_a_pause(fleet):
    recorder = fleet.command()
    times = backfill(recorder.target, 6)
    fleet.start(schedulers=1, workers=2)
    (first,) = recorder.wait_for()

    operations.pause(caller(), first.job_id)
    recorder.open()
    ended(Run.objects.get(pk=first.run_id))
    wait_for(lambda: not OverlapCheck.objects.exists())
    ended(enqueue(fleet.http().open().target))
    assert len(recorder.starts) == 1

    operations.resume(caller(), first.job_id)
    wait_until_idle()
    assert [(start.scheduled_for, start.lock_number) for start in recorder.starts] == [
        (time, 0) for time in times
    ]
