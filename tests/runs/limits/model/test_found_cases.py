"""Small cases of the faults that random histories and the fault drill have shown."""

from runs.queue.operations import set_queue
from tests.runs.limits.support import burst, key


def test_a_run_with_a_rate_is_not_charged_for_the_runs_of_its_key_that_have_none(world):
    burst(world, 5, limit=key(max_running=10))
    burst(world, 1, limit=key(max_per_second=0.1))
    started = world.claim() + world.go(1).claim()
    assert len(started) == 6


def test_one_claim_fills_two_queues_that_have_been_held_for_different_times(world):
    set_queue(world.caller, "a", {"paused": True})
    for queue in "ab":
        set_queue(world.go(5).caller, queue, {"paused": False, "max_running": 1})
        burst(world, 2, queue=queue)
    assert len(world.claim()) == 2
