"""A firing step holds only so much of large targets, and the jobs that it leaves are fired by the next."""

import pytest
from django.contrib.auth.models import Group

from jobs.scheduler import due, large_targets
from runs.models import Run
from runs.queue import stored_targets
from tests.support.stepping import TARGET, at


def large(size=large_targets.HEAD_SIZE):
    return {**TARGET, "body": "🕰" * size}


@pytest.mark.parametrize("beyond", [-1, 0, 1])
def test_a_target_about_as_long_as_the_head_arrives_whole(world, beyond):
    around_body = len(world.job(run_at=at(99), target=large(1)).target_json) - 1
    job = world.job(run_at=at(1), target=large(large_targets.HEAD_SIZE - around_body + beyond))
    world.go(1).schedule()
    assert Run.objects.get().target == job.target


@pytest.mark.parametrize("limit", [20, 1000])
def test_one_teams_large_targets_are_fired_in_steps_and_delay_no_other_job(world, monkeypatch, limit):
    monkeypatch.setattr(stored_targets, "BATCH_SIZE", 1)
    Group.objects.create(name="quiet")
    many = [world.job(run_at=at(1), target=large()) for _ in range(40)]
    others = [world.job(run_at=at(2), team="quiet", target=target) for target in (TARGET, large())]

    due.fire_due(at(2), limit)
    fired = set(Run.objects.values_list("job_id", flat=True))
    assert {job.pk for job in others} < fired
    assert len(fired) < len(many)

    world.go(2).schedule()
    assert {run.job_id: run.target for run in Run.objects.all()} == {
        job.pk: job.target for job in many + others
    }
