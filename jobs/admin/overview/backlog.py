"""How many runs wait in each queue, and whether that backlog is draining."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from jobs.admin.overview.charts import Minutes
from jobs.models import Job, JobSearchRow, JobStatus
from runs.db import bulk, queries
from runs.db.transactions import indexed_reads
from runs.formats.humanize import format_duration
from runs.limits.queues import load_queues
from runs.loop import presence
from runs.metrics.counts import Measure
from runs.metrics.queue_depth import QueueDepth, queue_depths
from runs.models import Process, Queue

_MIN_SAMPLE_SECONDS = 10
_MAX_SHOWN = 12
# These bound the search for unserved queues. One that they miss is reported once a run waits in it.
MAX_QUEUES = 100
MAX_JOBS_PER_QUEUE = 500


@dataclass
class QueueRow:
    depth: QueueDepth
    settings: Queue
    workers: int
    unserved: bool  # An active job uses the queue, and no worker serves it.
    oldest_wait: timedelta
    arriving: float  # Both rates are in runs per minute.
    ending: float

    @property
    def name(self) -> str:
        return self.depth.queue

    @property
    def state(self) -> str:
        return "paused" if self.settings.paused else "active" if self.workers else "no_worker"

    @property
    def late(self) -> bool:
        return self.oldest_wait > presence.silence_limit()

    @property
    def seconds_left(self) -> float | None:
        """Return how long the backlog will take to drain, or None if it is not draining."""
        gain = self.ending - self.arriving
        return 60 * self.depth.waiting / gain if self.state == "active" and gain > 0 else None

    @property
    def stuck(self) -> bool:
        """Return whether runs wait and will not drain. Runs that only just became due do not count."""
        return bool(self.depth.waiting) and (self.state != "active" or (self.late and not self.seconds_left))

    @property
    def estimate(self) -> str:
        if not self.depth.waiting:
            return "Its jobs' runs will wait" if self.unserved else ""
        if self.seconds_left:
            return f"Drains in {'over' if self.depth.capped else 'about'} {_roughly(self.seconds_left)}"
        if self.state != "active":
            return "Not draining"
        if not self.late:
            return "Too soon to tell"
        return f"Not draining: {self.arriving:,.0f} arrive per minute, {self.ending:,.0f} finish"


class QueueBacklog:
    def __init__(self, queues: list[QueueRow]) -> None:
        self.queues = sorted(
            queues, key=lambda queue: (not queue.stuck, -queue.depth.waiting, not queue.unserved, queue.name)
        )
        self.shown, self.more = self.queues[:_MAX_SHOWN], max(len(queues) - _MAX_SHOWN, 0)
        self.waiting = sum(queue.depth.waiting for queue in queues)
        self.running = sum(queue.depth.running for queue in queues)
        self.capped = any(queue.depth.capped for queue in queues)
        self.stuck = sum(queue.depth.waiting for queue in queues if queue.stuck)

    @property
    def estimate(self) -> str:
        """Return the estimate of the queue that will take longest to drain."""
        if not self.waiting:
            return "No run waits for a worker"
        if self.stuck == self.waiting:
            return "Not draining"
        moving = (queue for queue in self.queues if queue.depth.waiting and not queue.stuck)
        slowest = max(moving, key=lambda queue: queue.seconds_left or 0).estimate
        return f"{self.stuck:,} not draining. The rest: {slowest.lower()}" if self.stuck else slowest


def read(
    teams: list[int] | None, now: datetime, minutes: Minutes, live: list[Process], unserved: set[str]
) -> QueueBacklog:
    """Return the queues that are unserved or had the teams' runs in the last hour.

    If `teams` is None, which means all teams, every paused queue is included too.
    """
    names = {queue for _, counts in minutes for queue, *_ in counts.entries()}.union(unserved)
    if teams is None:
        names.update(Queue.objects.filter(paused=True).values_list("name", flat=True))
    depths = {name: QueueDepth(name) for name in names}
    depths |= {depth.queue: depth for depth in queue_depths(teams, now)}
    elapsed, rows = (now - minutes[-1][0]).total_seconds(), []
    for name, settings in load_queues(depths).items():
        depth, workers = depths[name], sum(process.serves(settings) for process in live)
        rates = _rates(name, minutes, elapsed) if depth.waiting else (0, 0)
        oldest_wait = now - (depth.oldest_at or now)
        rows.append(QueueRow(depth, settings, workers, name in unserved, oldest_wait, *rates))
    return QueueBacklog(rows)


def _rates(queue: str, minutes: Minutes, elapsed: float) -> tuple[float, float]:
    """Return how many runs arrive and finish per minute, from two whole minutes and the current one."""
    *whole, current = (counts.within(queue) for _, counts in minutes[-3:])
    # Take the smaller minute, so that the burst that made a backlog is not assumed to repeat every minute.
    arriving = min(counts.total(Measure.CREATED) - counts.total(Measure.SKIPPED) for counts in whole)
    ended = current.total(Measure.ENDED)
    per_second = (whole[-1].total(Measure.ENDED) + ended) / (60 + elapsed)
    return max(arriving, 0), 60 * max(per_second, ended / max(elapsed, _MIN_SAMPLE_SECONDS))


def _roughly(seconds: float) -> str:
    unit = 3600 if seconds > 10 * 3600 else 60 if seconds > 60 else 1
    return format_duration(max(round(seconds / unit), 1) * unit)


def unserved_queues(teams: Sequence[int] | None, live: Sequence[Process]) -> set[str]:
    """Return the queues that the teams' active jobs use and no worker serves (before any run waits)."""
    with indexed_reads():
        named = list(islice(queries.distinct_values(JobSearchRow.objects.all(), "queue"), MAX_QUEUES))
        return {
            name
            for name, queue in load_queues(named).items()
            if not any(process.serves(queue) for process in live) and _in_use(name, teams)
        }


def _in_use(queue: str, teams: Sequence[int] | None) -> bool:
    newest = JobSearchRow.objects.filter(queue=queue).order_by("-block", "-id").values_list("id", "team_id")
    ids = [pk for pk, team_id in newest[:MAX_JOBS_PER_QUEUE] if teams is None or team_id in teams]
    return bool(ids) and Job.objects.filter(bulk.IdIn("id", ids), status=JobStatus.ACTIVE).exists()
