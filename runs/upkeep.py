"""The queue's own chores. Schedulers and workers all do them, so they get done while either is alive."""

from runs import leases, queue, tallies
from runs.loop import Chore
from runs.models import Nudge, Run, Tally
from runs.models.run import LEASED
from runs.signs import Sign
from runs.states import Stage

# After an outage every lease looks expired. Living workers get this long to renew or report first.
_REAPER_WAITS = 3.0


def upkeep(*, fold_every: float = 2) -> list[Chore]:
    runs = Run.objects.all()
    return [
        Chore(leases.reap, 1, sign=Sign(runs.filter(LEASED), "lease_expires_at"), after_outage=_REAPER_WAITS),
        Chore(queue.wake_delayed, 0.2, sign=Sign(runs.filter(stage=Stage.DELAYED), "ready_at")),
        Chore(queue.sweep_missed, 1),
        Chore(queue.pass_turns, 0.2, sign=Sign(Nudge.objects.all())),
        Chore(tallies.fold, fold_every, sign=Sign(Tally.objects.all()), background=True),
    ]
