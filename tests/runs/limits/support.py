from collections import Counter

from jobs import operations
from runs.models import Run
from tests.support.stepping import TARGET, seconds


def key(name="k", **numbers):
    return {"key": name, **numbers}


def burst(world, count, **fields):
    """Fire `count` one-time jobs."""
    operations.put_many(
        world.caller, [{"name": "j", "run_at": world.now, "target": TARGET, **fields}] * count
    )
    world.schedule()


def stages(**filters):
    return Counter(Run.objects.filter(**filters).values_list("stage", flat=True))


def starts_by_second(world, duration, polls=10, **claim):
    """Poll as a worker does, finishing each run at once. Return how many started in each second."""
    starts, began = [0] * duration, seconds(world.now)
    for step in range(duration * polls):
        run_ids = world.go(began + step / polls).claim(**claim)
        starts[step // polls] += len(run_ids)
        world.finish(*run_ids)
    return starts
