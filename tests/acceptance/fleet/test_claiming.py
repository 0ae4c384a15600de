"""Which runs a worker takes, and how many."""

import os

import pytest

from runs.models import Run
from runs.queue.operations import set_queue
from tests.support.deployment import refusal
from tests.support.fleet import caller, create, ended, enqueue, history, run_now, wait_until_idle
from tests.support.recording_targets import task
from tests.support.waiting import wait_for


def test_a_worker_serves_only_the_queues_in_its_option(fleet):
    recorder = fleet.http().open()
    queues = {enqueue(recorder.target, queue=name).pk: name for name in ("default", "a", "b", "c")}

    def served():
        return sorted(queues[start.run_id] for start in recorder.starts)

    fleet.deployment.run("run_worker", "--once", "--queues", "a, b")
    assert served() == ["a", "b"]
    fleet.deployment.run("run_worker", "--once", "--queues", "*")
    assert served() == ["a", "b", "c", "default"]


@pytest.mark.postgres
def test_concurrency_counts_all_kinds_together_and_the_highest_priority_goes_first(fleet):
    recorders = [*fleet.each_kind(), fleet.http(), fleet.command()]
    runs = [enqueue(recorder.target, priority=-place) for place, recorder in enumerate(recorders)]
    fleet.worker("--concurrency", 2)

    for place, recorder in enumerate(recorders[:-1]):
        recorder.wait_for()
        recorders[place + 1].wait_for()
        assert set(Run.objects.filter(status="running")) == set(runs[place : place + 2])
        assert not any(later.starts for later in recorders[place + 2 :])
        recorder.open()


@pytest.mark.postgres
@pytest.mark.parametrize("kind", ["task", "http"])
def test_runs_claimed_ahead_behind_a_slow_one_are_released_without_using_an_attempt(fleet, kind):
    behind = getattr(fleet, kind)().open()
    quick = create(task("noop") if kind == "task" else fleet.http().open().target, priority=2)
    fleet.worker("--concurrency", 1)

    def claims_ahead():
        """Return whether the worker claims ahead, which needs runs that a busy machine may not do quickly."""
        set_queue(caller(), "default", {"paused": True})
        for _ in range(20):
            run_now(quick)
        slow = getattr(fleet, kind)()
        enqueue(slow.target, priority=1)
        runs = [enqueue(behind.target) for _ in range(20)]
        set_queue(caller(), "default", {"paused": False})
        slow.wait_for()
        if claimed := list(Run.objects.filter(pk__in=[run.pk for run in runs], claimed_at__isnull=False)):
            return slow, claimed
        slow.open()
        wait_until_idle()
        return None

    slow, claimed = wait_for(claims_ahead, 60)

    wait_for(lambda: Run.objects.filter(status="running").count() == 1)
    for run in claimed:
        run.refresh_from_db()
        assert (run.status, run.attempt, run.attempts_spent, run.started_at) == ("waiting", 0, 0, None)
    slow.open()
    for run in claimed:
        assert history(ended(run)) == ["succeeded", "succeeded"]
        assert [start.attempt for start in behind.starts if start.run_id == run.pk] == [1]


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("run_worker", ["--concurrency", "0"]),
        ("run_worker", ["--concurrency", "many"]),
        ("run_worker", ["--queues", "a,,b"]),
        ("run_scheduler", ["--twice"]),
    ],
)
def test_a_bad_flag_gives_a_one_line_error_that_names_it(deployment, command, flags):
    assert flags[0] in refusal(deployment.run(command, *flags, check=False))


def test_long_commands_do_not_block_other_commands(fleet):
    recorder = fleet.command()
    count = max(16, os.cpu_count()) + 2
    for _ in range(count):
        enqueue(recorder.target, max_attempts=1)
    fleet.worker()
    assert len(recorder.wait_for(count)) == count
