"""Counts of what has happened, which are right for the whole fleet and cheap to read.

A transition writes a CounterDelta in its own transaction, so a crash or a rollback neither loses a count nor
adds one. Every few seconds, a scheduler or a worker rolls the deltas up into totals and minutes.
"""

from runs.metrics.counters import Counters
from runs.metrics.counts import LAG_BOUNDS, Counts, Measure
from runs.metrics.history import minutes, totals
from runs.metrics.rollup import roll_up

__all__ = ["LAG_BOUNDS", "Counters", "Counts", "Measure", "minutes", "roll_up", "totals"]
