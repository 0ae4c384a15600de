"""Workers with slots, and runs that fill them, for tests that use the `world` fixture."""

from django.contrib.auth.models import Group

from jobs import operations
from runs.loop.presence import Presence
from runs.models.states import ProcessRole
from runs.protocol import SlotPool


def report_slots(world, *pools, name="w1", queues=("*",)):
    """Send the heartbeat of a worker that has these pools."""
    worker = Presence(ProcessRole.WORKER, queues)
    worker.name, worker.slots = name, list(pools)
    worker.heartbeat(world.now)


def full_pool(size, kind="http", reserve=0, reserve_used=0, memory_short=False):
    return SlotPool(kind, size, size, reserve, reserve_used, memory_short)


def team_job(world, team="default", host="example.com", every=10**6, **fields):
    """Return a job of the team. By default it runs only when asked."""
    Group.objects.get_or_create(name=team)
    target = {"type": "http", "url": f"https://{host}/"}
    return world.job(every, team=team, target=target, timeout_seconds=None, **fields)


def add_runs(world, job, count=1):
    """Return the ids of `count` new runs of the job."""
    return [operations.run_now(world.caller, job.pk)[0].pk for _ in range(count)]


def start_runs(world, job, count=1, worker="w1"):
    """Return the ids of `count` new runs of the job, which the worker has claimed."""
    run_ids = add_runs(world, job, count)
    assert sorted(world.claim(free=count, worker=worker)) == run_ids
    return run_ids


def hang(world, *moments):
    """Advance the clock to each moment, while the workers renew their leases."""
    for second in moments:
        world.go(second).renew()
        world.schedule()
