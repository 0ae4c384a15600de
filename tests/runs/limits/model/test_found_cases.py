"""Small cases of the faults that random histories have shown."""

from tests.runs.limits.support import burst, key


def test_a_run_with_a_rate_is_not_charged_for_the_runs_of_its_key_that_have_none(world):
    burst(world, 5, limit=key(max_running=10))
    burst(world, 1, limit=key(max_per_second=0.1))
    started = world.claim() + world.go(1).claim()
    assert len(started) == 6
