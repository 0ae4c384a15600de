"""Explanations for dependent jobs."""

from jobs import operations
from runs.models import Run
from runs.queue import operations as run_operations
from tests.support.stepping import at


def test_it_names_the_upstream_jobs_that_are_still_awaited(world, ask):
    fast, slow = world.job(100, name="fast"), world.job(100, name="slow", queue="slow")
    job = world.job(depends_on=[fast.pk, slow.pk], name="join")
    last = world.job(depends_on=[job.pk])
    ask(job, 100, "upcoming", "for “fast” and “slow” to succeed")
    ask(job, 50, "not_scheduled", "has no schedule", "for “fast” and “slow” to succeed")
    world.finish(*world.go(100).schedule().claim(queues={"default"}))
    world.schedule()
    ask(job, 100, "upcoming", "“slow” has a run that is waiting; “fast” succeeded", "for “slow” to succeed.")
    ask(last, 100, "upcoming", "“join” has not fired yet")
    world.work()
    world.go(190)
    ask(job, 100, "overdue", "No scheduler is alive")
    world.schedule().work()
    ask(job, 100, "succeeded")
    assert ask(job, 150, "not_scheduled").before == at(100)


def test_a_failure_is_traced_up_the_chain(world, ask, monkeypatch):
    monkeypatch.setattr("jobs.explaining.run_lookup.MAX_RUNS_SEARCHED", 2)
    good, bad = world.job(10, name="good"), world.job(10, name="bad", queue="bad", max_attempts=1)
    job = world.job(depends_on=[good.pk, bad.pk], name="join")
    last = world.job(depends_on=[job.pk])
    (failed,) = world.go(10).schedule().claim(queues={"bad"})
    world.finish(failed, outcome="failed")
    world.work()
    for time in range(20, 60, 10):
        world.go(time).schedule().work()
    answer = ask(job, 10, "skipped", f"run {failed} of the upstream job “bad” failed")
    assert (answer.upstream, answer.other_runs) == ([bad], [failed])
    ask(last, 10, "skipped", "“join” was itself skipped")


def test_a_run_that_a_retry_revived_for_a_later_time(world, ask):
    early, late = world.job(run_at=at(10), max_attempts=1), world.job(run_at=at(20))
    job = world.job(depends_on=[early.pk, late.pk])
    world.go(10).schedule().work("failed")
    world.go(20).schedule().work()
    run_operations.retry(world.caller, Run.objects.get(status="failed").pk)
    world.work()
    world.schedule().work()
    assert ask(job, 20, "succeeded").run == Run.objects.get(job_id=job.pk)


def test_paused_and_cancelled(world, ask):
    upstream = world.job(10, name="source")
    job = world.job(depends_on=[upstream.pk])
    operations.pause(world.go(1).caller, job.pk, reason="Audit")
    ask(job, 10, "paused", "“Audit”")
    world.go(10).schedule().work()
    world.schedule()
    ask(job, 10, "skipped", "the job was paused", "“Audit”")
    operations.resume(world.go(11).caller, job.pk)
    operations.pause(world.caller, upstream.pk)
    world.go(25)
    ask(job, 20, "not_scheduled", "“source” was paused")
    operations.cancel(world.caller, job.pk)
    ask(job, 30, "not_scheduled", "cancelled by tester")


def test_a_job_that_changed_its_kind_is_judged_by_what_it_was(world, ask):
    upstream, job = world.job(25), world.job(10)
    operations.edit(world.go(12).caller, job.pk, {"depends_on": [upstream.pk], "starts_at": None})
    world.go(25).schedule().work()
    world.schedule().work()
    operations.edit(world.go(32).caller, job.pk, {"cron": "* * * * *"})
    ask(job, 5, "not_scheduled", "was then “Every 10 seconds”")
    ask(job, 10, "succeeded")
    ask(job, 20, "not_scheduled", "depended on other jobs")
    ask(job, 25, "succeeded")
    ask(job, 60, "upcoming")
