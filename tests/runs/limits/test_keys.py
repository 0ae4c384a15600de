"""Which of a limit key's runs are let through, and when."""

from tests.runs.limits.support import burst, key, stages


def test_only_the_runs_that_could_start_are_ready(world):
    burst(world, 10, limit=key(max_running=2))
    assert stages() == {"ready": 2, "limited": 8}
    first = world.claim(free=1)
    assert (len(world.claim()), world.claim()) == (1, [])
    world.finish(*first)
    assert (len(world.claim()), world.claim()) == (1, [])
    assert stages() == {"": 3, "limited": 7}


def test_a_full_key_delays_no_other_key_or_team(world):
    burst(world, 3, limit=key(max_running=1), priority=9)
    burst(world, 3, limit=key("other", max_running=1))
    burst(
        world,
        3,
        limit=key(max_running=1),
        team=world.caller.team(None).__class__.objects.create(name="b").name,
    )
    burst(world, 3)
    assert len(world.claim()) == 6


def test_runs_go_in_order_across_queues_and_a_higher_priority_goes_first(world):
    for second, name in enumerate("abbab"):
        burst(world.go(second / 10), 1, queue=name, limit=key(max_running=1))
    burst(world.go(1), 1, queue="c", priority=1, limit=key(max_running=1))
    assert world.work() == [1, 0, 0.1, 0.2, 0.3, 0.4]
