"""What waits in each queue, and whether it is getting less."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from jobs.admin.overview.activity import Minutes
from runs.formats.humanize import span
from runs.limits.queues import load_queues
from runs.loop import presence
from runs.metrics import Counts, Measure
from runs.metrics.queue_depth import QueueDepth, queue_depths
from runs.models import Process, Queue

_SHORTEST_SAMPLE = 10  # seconds
_MOST_SHOWN = 12


@dataclass
class QueueRow:
    """One queue."""

    depth: QueueDepth
    settings: Queue
    workers: int
    unserved: bool  # though an active job names it
    waited: timedelta
    arriving: float  # a minute
    ending: float

    @property
    def name(self) -> str:
        return self.depth.queue

    @property
    def state(self) -> str:
        return "paused" if self.settings.paused else "active" if self.workers else "no_worker"

    @property
    def late(self) -> bool:
        return self.waited > presence.silence_limit()

    @property
    def seconds_left(self) -> float | None:
        """None if it is not draining."""
        gain = self.ending - self.arriving
        return 60 * self.depth.waiting / gain if self.state == "active" and gain > 0 else None

    @property
    def stuck(self) -> bool:
        """What has only just fallen due proves nothing about the pace."""
        return bool(self.depth.waiting) and (self.state != "active" or (self.late and not self.seconds_left))

    @property
    def outlook(self) -> str:
        if not self.depth.waiting:
            return "Its jobs' runs will wait" if self.unserved else ""
        if self.seconds_left:
            return f"Drains in {'over' if self.depth.capped else 'about'} {_roughly(self.seconds_left)}"
        if self.state != "active":
            return "Not draining"
        if not self.late:
            return "Too soon to tell"
        return f"Not draining: {self.arriving:,.0f} come a minute, {self.ending:,.0f} end"


class QueueBacklog:
    def __init__(self, lines: list[QueueRow]) -> None:
        self.lines = sorted(
            lines, key=lambda line: (not line.stuck, -line.depth.waiting, not line.unserved, line.name)
        )
        self.shown, self.more = self.lines[:_MOST_SHOWN], max(len(lines) - _MOST_SHOWN, 0)
        self.waiting = sum(line.depth.waiting for line in lines)
        self.running = sum(line.depth.running for line in lines)
        self.capped = any(line.depth.capped for line in lines)
        self.stuck = sum(line.depth.waiting for line in lines if line.stuck)

    @property
    def outlook(self) -> str:
        """That of the queue that will take longest."""
        if not self.waiting:
            return "No run waits for a worker"
        if self.stuck == self.waiting:
            return "Not draining"
        moving = (line for line in self.lines if line.depth.waiting and not line.stuck)
        slowest = max(moving, key=lambda line: line.seconds_left or 0).outlook
        return f"{self.stuck:,} not draining. The rest: {slowest.lower()}" if self.stuck else slowest


def read(
    teams: Collection[int] | None,
    now: datetime,
    minutes: Minutes,
    live: Sequence[Process],
    unserved: Collection[str],
) -> QueueBacklog:
    """The queues that are unserved or had the teams' runs in the last hour; for the fleet, paused ones."""
    names = {queue for _, counts in minutes for queue, *_ in counts.entries()}.union(unserved)
    if teams is None:
        names.update(Queue.objects.filter(paused=True).values_list("name", flat=True))
    found = {name: QueueDepth(name) for name in names} | {
        depth.queue: depth for depth in queue_depths(teams, now)
    }
    settings, into_minute = load_queues(found), (now - minutes[-1][0]).total_seconds()
    return QueueBacklog(
        [
            QueueRow(
                depth,
                settings[name],
                sum(process.serves(settings[name]) for process in live),
                name in unserved,
                now - (depth.oldest_at or now),
                *_pace([counts.within(name) for _, counts in minutes[-3:] if depth.waiting], into_minute),
            )
            for name, depth in found.items()
        ]
    )


def _pace(minutes: list[Counts], into_minute: float) -> tuple[float, float]:
    """How many runs come and end a minute, from two whole minutes and the current one."""
    if not minutes:
        return 0, 0
    *whole, current = minutes
    # The lesser, so that the burst that made a backlog is not taken to come every minute.
    arriving = min(counts.total(Measure.CREATED) - counts.total(Measure.SKIPPED) for counts in whole)
    ended = current.total(Measure.ENDED)
    lately = (whole[-1].total(Measure.ENDED) + ended) / (60 + into_minute)
    return max(arriving, 0), 60 * max(lately, ended / max(into_minute, _SHORTEST_SAMPLE))


def _roughly(seconds: float) -> str:
    unit = 3600 if seconds > 10 * 3600 else 60 if seconds > 60 else 1
    return span(max(round(seconds / unit), 1) * unit)
