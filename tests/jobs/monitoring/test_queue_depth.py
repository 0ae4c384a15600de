"""The depth of a queue that several teams share."""

import pytest
from django.contrib.auth.models import Group

from runs.metrics import queue_depth
from runs.queue.operations import set_quota
from tests.support.large_tables import plans
from tests.support.slots import add_runs, start_runs, team_job
from tests.support.stepping import at


def depth(world, *jobs):
    (found,) = queue_depth.queue_depths([job.team_id for job in jobs] or None, world.now)
    return found


def test_a_small_team_is_counted_beside_big_ones_and_has_the_longest_wait(world, monkeypatch):
    monkeypatch.setattr(queue_depth, "MAX_COUNTED", 5)
    before, small, after = (team_job(world, team) for team in "abc")
    add_runs(world.go(1), small, 2)
    for big in (before, after):
        add_runs(world.go(2), big, 6)
    own, everyone = depth(world, small), depth(world)
    assert (own.waiting, own.capped, own.oldest_at) == (2, False, at(1))
    assert (everyone.waiting, everyone.capped, everyone.oldest_at) == (5, True, at(1))


def hold_middle_team(world, count):
    before, held, after = (team_job(world, team) for team in "abc")
    start_runs(world, held)
    set_quota(world.caller, held.team_id, {"max_running": 1})
    add_runs(world, held, count)
    for job in (before, after):
        add_runs(world.go(5), job)
    return before, held


def test_runs_that_a_quota_holds_are_no_backlog(world):
    free, held = hold_middle_team(world, 3)
    found = [depth(world), depth(world, held), depth(world, free)]
    assert [(each.waiting, each.oldest_at, each.held_by_quota) for each in found] == [
        (2, at(5), True),
        (0, None, True),
        (1, at(5), False),
    ]


@pytest.mark.postgres
def test_runs_that_a_quota_holds_are_not_read(unused_tables, world, monkeypatch):
    monkeypatch.setattr(queue_depth, "MAX_COUNTED", 2)
    free, held = hold_middle_team(world, 100)
    with plans() as worst:
        assert (depth(world).waiting, depth(world, free, held).waiting) == (2, 1)
    assert max(worst.values()) < 10, worst


def test_more_teams_take_no_more_queries(world, queries):
    counts = []
    for number in range(5):
        add_runs(world, team_job(world, f"team {number}"))
        with queries() as seen:
            assert depth(world).waiting == Group.objects.filter(name__startswith="team").count()
        counts.append(len(seen))
    assert len(set(counts)) == 1
