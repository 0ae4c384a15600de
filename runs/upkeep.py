"""The queue's own chores. Schedulers and workers all do them, so they get done while either is alive."""

from runs import leases, queue
from runs.loop import Chore

# After an outage every lease looks expired. Living workers get this long to renew or report first.
_REAPER_WAITS = 3.0


def upkeep() -> list[Chore]:
    return [
        Chore(leases.reap, every=1, after_outage=_REAPER_WAITS),
        Chore(queue.wake_delayed, every=0.25),
        Chore(queue.sweep_missed, every=1),
        Chore(queue.pass_turns, every=0.25),
    ]
