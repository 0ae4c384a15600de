"""A job's pause against the passing of its turn, on PostgreSQL's real locks."""

import pytest

from jobs import operations
from jobs.scheduler import due
from runs import queue
from runs.models import Run
from tests.support.racing import PATIENCE, blocked, unblocked, uncommitted
from tests.support.stepping import times

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def job(world):
    """Return a job with three missed runs, none of which has the turn yet."""
    job = world.job(every=100)
    due.fire_due(world.go(380).now)
    return job


def test_no_turn_is_given_while_a_pause_commits(world, job):
    with uncommitted(lambda: operations.pause(world.caller, job.pk)):
        assert unblocked(world.claim) == []

    assert world.claim() == []


def test_a_pause_takes_back_the_turn_that_it_waited_for(world, job):
    with uncommitted(lambda: queue.pass_turns(world.now)):
        pause = blocked(lambda: operations.pause(world.caller, job.pk))

    pause.result(PATIENCE)
    assert set(Run.objects.values_list("stage", flat=True)) == {"held"}


def test_a_run_that_ends_while_its_job_is_resumed_is_followed_by_the_next(world, job):
    running = world.claim()
    operations.pause(world.caller, job.pk)

    with uncommitted(lambda: operations.resume(world.caller, job.pk)):
        unblocked(lambda: world.finish(*running))
        assert unblocked(world.claim) == []

    assert times(world.claim()) == [200]
