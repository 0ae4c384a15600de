"""The producer's transitions: all that happens to a run before, between and after a worker's leases."""

from runs.queue.changes import (
    amend,
    cancel,
    change_staleness,
    retry,
    shorten_stretch,
    supersede_at,
    watch,
    wind_down,
)
from runs.queue.intake import Order, Skip, enqueue, recall, unreplaceable
from runs.queue.timers import sweep_missed, wake_delayed
from runs.queue.turns import pass_turns

__all__ = [
    "Order",
    "Skip",
    "amend",
    "cancel",
    "change_staleness",
    "enqueue",
    "pass_turns",
    "recall",
    "retry",
    "shorten_stretch",
    "supersede_at",
    "sweep_missed",
    "unreplaceable",
    "wake_delayed",
    "watch",
    "wind_down",
]
