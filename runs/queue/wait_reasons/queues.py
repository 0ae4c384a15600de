"""Why nothing in a queue can start: it is paused, or no worker serves it."""

from datetime import datetime

from runs.limits.queues import load_queues
from runs.loop import presence
from runs.queue.wait_reasons.reason import Cause, WaitReason


def paused(queue: str) -> WaitReason:
    text = f"The queue {queue} is paused: nothing in it starts until it is resumed."
    return WaitReason(Cause.QUEUE_PAUSE, text)


def unserved(queue: str) -> WaitReason:
    text = f"No live worker serves the queue {queue}: start one with “run_worker --queues {queue}”."
    return WaitReason(Cause.WORKER, text)


def explain_unserved_queue(queue: str, now: datetime) -> str | None:
    """Return a sentence if no live worker serves the queue, or else None."""
    return None if presence.count_workers([queue], now)[queue] else unserved(queue).text


def explain_stalled_queue(queue: str, now: datetime) -> str | None:
    """Return why nothing in this queue can start, or None if runs can."""
    return paused(queue).text if load_queues([queue])[queue].paused else explain_unserved_queue(queue, now)
