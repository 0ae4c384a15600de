"""Jobs that fire after other jobs."""

import pytest

from jobs import operations
from jobs.scheduler import dependents
from runs.errors import Conflict, Invalid
from runs.models import Run, RunEnded
from runs.queue import operations as run_operations
from tests.support.stepping import TARGET, at, history


def settle(world, second, outcome="succeeded"):
    world.go(second)
    while world.schedule().work(outcome):
        pass


def test_a_chain_and_a_fan_out_run_once_for_each_success(world):
    first = world.job(every=10, key="first")
    second, sibling = world.job(depends_on=["first"]), world.job(depends_on=[first.pk])
    third = world.job(depends_on=[second.pk])
    settle(world, 30)
    for job in (second, sibling, third):
        assert history(job) == dict.fromkeys([10, 20, 30], "succeeded")
    assert Run.objects.filter(trigger="dependency").count() == 9


def test_a_fan_in_waits_for_each_upstream_and_takes_the_latest_time(world):
    often, seldom = world.job(every=10), world.job(every=25)
    joined = world.job(depends_on=[often.pk, seldom.pk])
    for second in range(5, 50, 5):
        settle(world, second)
    assert history(joined) == {25: "succeeded"}
    settle(world, 50)
    assert list(history(joined)) == [25, 50]


def test_a_final_failure_leaves_skipped_runs_down_the_chain_which_a_retry_revives(world):
    first = world.job(run_at=at(0), max_attempts=2, backoff_seconds=5)
    second = world.job(depends_on=[first.pk])
    third = world.job(depends_on=[second.pk])
    settle(world, 0, "failed")
    assert history(second) == {}
    settle(world, 10, "failed")
    assert history(second) == history(third) == {0: "skipped upstream_failed"}

    keys = set(Run.objects.values_list("id", "idempotency_key"))
    run_operations.retry(world.caller, Run.objects.get(status="failed").pk)
    settle(world, 20)
    assert history(second) == history(third) == {0: "succeeded"}
    assert set(Run.objects.values_list("id", "idempotency_key")) == keys


@pytest.mark.parametrize("scheduler_between", [False, True])
def test_a_retry_revives_the_skipped_run_of_a_fan_in(world, scheduler_between):
    flaky, sound = world.job(run_at=at(0), max_attempts=1), world.job(run_at=at(5))
    joined = world.job(depends_on=[flaky.pk, sound.pk])
    world.schedule().work("failed")
    if scheduler_between:
        world.schedule()
    run_operations.retry(world.caller, Run.objects.get(status="failed").pk)
    world.work()
    settle(world, 5)
    assert history(joined) == {5: "succeeded"}


def test_a_crash_in_the_middle_of_a_step_loses_and_repeats_nothing(world, monkeypatch):
    follower = world.job(depends_on=[world.job(run_at=at(0)).pk])
    world.schedule().work()
    with monkeypatch.context() as patch:
        patch.setattr("jobs.scheduler.dependents.bulk.delete", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            dependents.fire_dependents(world.now)
    assert (history(follower), RunEnded.objects.count()) == ({}, 1)
    settle(world, 1)
    assert (history(follower), RunEnded.objects.count()) == ({0: "succeeded"}, 0)


def test_a_new_edge_counts_only_later_successes_even_of_a_run_under_way(world):
    upstream = world.job(every=10)
    world.job(depends_on=[upstream.pk])
    done, under_way = world.go(20).schedule().claim()
    world.finish(done)
    late = world.go(21).job(depends_on=[upstream.pk])
    world.go(22).finish(under_way)
    world.schedule()
    assert list(history(late)) == [20]


def test_the_first_edge_counts_a_run_that_was_under_way(world):
    upstream = world.job(run_at=at(0))
    running = world.schedule().claim()
    follower = world.job(depends_on=[upstream.pk])
    world.finish(*running)
    settle(world, 1)
    assert history(follower) == {0: "succeeded"}


def test_a_paused_dependent_is_skipped_and_can_be_backfilled(world):
    follower = world.job(depends_on=[world.job(every=10).pk])
    operations.pause(world.caller, follower.pk)
    settle(world, 10)
    assert history(follower) == {10: "skipped paused"}
    operations.resume(world.caller, follower.pk, backfill=True)
    settle(world, 20)
    operations.cancel(world.caller, follower.pk)
    settle(world, 30)
    assert history(follower) == {10: "succeeded", 20: "succeeded"}


def test_cycles_are_refused_by_name(world):
    a = world.job(every_seconds=10, name="a")
    b = world.job(depends_on=[a.pk], name="b")
    c = world.job(depends_on=[b.pk], name="c")
    with pytest.raises(Invalid, match="a after c after b after a"):
        operations.edit(world.caller, a.pk, {"depends_on": [c.pk]})
    with pytest.raises(Invalid, match="b after b"):
        operations.edit(world.caller, b.pk, {"depends_on": [b.pk]})
    assert b.depends_on == [a.pk]


def test_a_list_may_name_its_own_later_jobs_but_not_in_a_cycle(world):
    def job(key, **schedule):
        return {"key": key, "target": TARGET, **schedule}

    with pytest.raises(Invalid, match=r"1\.depends_on: That would make a cycle"):
        operations.put_many(world.caller, [job("x", depends_on=["y"]), job("y", depends_on=["x"])])
    x, _ = operations.put_many(world.caller, [job("x", depends_on=["y"]), job("y", run_at=at(0))])
    settle(world, 0)
    assert Run.objects.get(job_id=x).status == "succeeded"


def test_an_upstream_job_must_exist_and_cannot_be_deleted(world):
    with pytest.raises(Invalid, match="no job 'nothing'"):
        world.job(depends_on=["nothing"])
    upstream = world.job(every=10)
    follower = world.job(depends_on=[upstream.pk])
    with pytest.raises(Conflict):
        operations.delete(world.caller, upstream.pk)
    operations.delete(world.caller, follower.pk)
    operations.delete(world.caller, upstream.pk)
