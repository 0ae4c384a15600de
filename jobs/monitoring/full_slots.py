"""Where runs wait for full slots, for the overview, the metrics and the health check."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from runs.formats.humanize import format_duration
from runs.limits.queues import load_queues
from runs.loop import presence
from runs.metrics.queue_depth import QueueDepth, queue_depths
from runs.models.states import Kind
from runs.queue.wait_reasons import WaitReason
from runs.queue.wait_reasons.slots import KIND_NAMES, SlotUsage, WorkerPool, full_pools

# A burst fills the slots too. It is told apart by a short wait, or by slots that change hands quickly.
_SHORT_WAIT = timedelta(seconds=10)
_QUICK_RUN = timedelta(seconds=2)


class SlotShortage(NamedTuple):
    queue: str
    kind: str
    waited: timedelta  # the longest wait of a run that is not catching up
    reason: WaitReason


def shortages(depths: Iterable[QueueDepth], slots: SlotUsage, now: datetime) -> Iterator[SlotShortage]:
    """Yield each queue and kind of target whose runs wait for full slots, for more than a burst."""
    waits = [
        (depth.queue, kind, now - since)
        for depth in depths
        for kind, since in depth.on_time_since.items()
        if now - since > _SHORT_WAIT
    ]
    queues = load_queues(name for name, _, _ in waits)
    for name, kind, waited in waits:
        if not queues[name].paused and (reason := slots.full(queues[name], kind)):
            slow = sum(now - run.claimed_at > _QUICK_RUN for run in reason.holders.runs)
            if 2 * slow > len(reason.holders) or waited > presence.silence_limit():
                yield SlotShortage(name, kind, waited, reason)


def blocked_kinds(now: datetime) -> Iterator[str]:
    """Yield a sentence for each kind of target whose due runs no worker has long had a slot for.

    While one slot is free, a reserve slot too, some team's runs can start, so the fleet is only busy.
    """
    slots, limit = SlotUsage(now), presence.silence_limit()
    workers = [worker for worker in slots.workers if not worker.draining]
    blocked = {kind for kind in Kind.values if _taken_since(slots, full_pools(workers, kind), now - limit)}
    waits: dict[str, timedelta] = {}
    for shortage in shortages(queue_depths(None, now), slots, now) if blocked else ():
        if shortage.kind in blocked and shortage.waited > waits.get(shortage.kind, limit):
            waits[shortage.kind] = shortage.waited
    for kind, waited in waits.items():
        yield (
            f"No {KIND_NAMES[kind]} can start: long runs hold every slot, "
            f"and the oldest due run has waited {format_duration(waited)}."
        )


def _taken_since(slots: SlotUsage, pools: list[WorkerPool], since: datetime) -> bool:
    """Return whether these full pools' reserves are used up too, and no slot has changed hands since then."""
    if not pools or any(pool.reserve_used < pool.reserve for _, pool in pools):
        return False
    runs = slots.holders(pools).runs
    return bool(runs) and runs[-1].claimed_at < since
