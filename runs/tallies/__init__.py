"""What has happened, in numbers that are right for the whole fleet and cost nothing to read.

A transition writes a Tally in its own transaction, so a crash or a rollback neither loses a count nor adds
one. Every few seconds, a scheduler or a worker folds the tallies into totals and minutes.
"""

from runs.tallies.counts import LAG_BOUNDS, Counts, Measure
from runs.tallies.folding import fold
from runs.tallies.reading import minutes, totals
from runs.tallies.sheet import Sheet

__all__ = ["LAG_BOUNDS", "Counts", "Measure", "Sheet", "fold", "minutes", "totals"]
