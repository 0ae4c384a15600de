"""What people ask of runs that exist. Each function waits for its rows, inside the caller's transaction."""

from collections.abc import Callable
from datetime import UTC, datetime

from django.db.models import Count, F, QuerySet

from runs.db import bulk
from runs.db.transactions import lock
from runs.limits.queues import load_queues
from runs.metrics import Counters
from runs.models import PausedJob, Run, RunOptions
from runs.models.options import grace_period
from runs.models.run import BEHIND_SCHEDULE, TAKES_TURNS, UNFINISHED
from runs.models.states import Halt, Lane, Overlap, Reason, Stage, Status, Trigger
from runs.queue import outbox
from runs.queue.overlap import takes_turns
from runs.queue.paused_jobs import paused_among


def cancel(runs: QuerySet[Run], reason: str, now: datetime) -> int:
    """End the waiting ones, and have the running ones stopped. Returns how many were either."""
    # One statement marks, and so locks, them all: a run cannot slip through by changing its status.
    count = runs.filter(UNFINISHED).exclude(halt=Halt.STOP).update(halt=Halt.STOP, reason=reason)
    _close_waiting(runs, Status.CANCELLED, reason, now)
    return count


def cancel_job_runs(job_id: int, now: datetime) -> int:
    """Cancel a job's waiting runs; the running ones may finish, but are not retried."""
    runs = Run.objects.filter(UNFINISHED, job_id=job_id)
    count = runs.filter(halt="").update(halt=Halt.NO_RETRY)
    _close_waiting(runs, Status.CANCELLED, Reason.CANCELLED, now)
    PausedJob.objects.filter(job_id=job_id).delete()
    return count


def replace(runs: QuerySet[Run], now: datetime) -> None:
    """Make way for a later run. One that never began is a fire time skipped, like any other."""
    _close_waiting(runs.filter(attempt=0), Status.SKIPPED, Reason.OVERLAP, now)
    cancel(runs, Reason.REPLACED, now)


def retry(run: Run, now: datetime) -> None:
    """Give a failed or cancelled run, which the caller has locked, a new allowance of attempts."""
    in_line = takes_turns(run)
    overdue_at = load_queues([run.queue])[run.queue].clock(now) + grace_period(run.misfire_grace_seconds)
    Run.objects.filter(pk=run.pk).update(
        status=Status.WAITING,
        stage=Stage.HELD if in_line else Stage.READY,
        reason="",
        finished_at=None,
        ready_at=now,
        overdue_at=overdue_at if run.job_id else None,
        attempts_spent=0,
        task_missing_since=None,
        kept=False,
        behind_catch_up=False,
        despite_pause=bool(paused_among([run.job_id])),
        watched=run.job_id is not None,  # its job may have gained dependents since it ended
    )
    if in_line:
        outbox.request_overlap_checks([run.job_id])


def apply_options(job_id: int, old: RunOptions, new: RunOptions, now: datetime) -> None:
    """Runs never attempted take a job's new terms. The others keep theirs, but for the overlap policy."""
    unfinished = Run.objects.filter(UNFINISHED, job_id=job_id)
    queues = load_queues([old.queue, new.queue])
    shift = queues[old.queue].held(now) - queues[new.queue].held(now)
    longer = grace_period(new.misfire_grace_seconds) - grace_period(old.misfire_grace_seconds)
    for lane, by in ((Lane.ON_TIME, shift + longer), (Lane.CATCH_UP, shift)):
        fresh = unfinished.filter(status=Status.WAITING, attempt=0, lane=lane)
        fresh.update(
            **new._asdict(), miss_at=F("miss_at") + by, overdue_at=F("overdue_at") + (shift + longer)
        )
    if new.overlap == old.overlap:
        return
    # Failed and cancelled ones too, since they can be retried.
    Run.objects.filter(job_id=job_id, status__in=_MAY_YET_RUN).update(overlap=new.overlap)
    if new.overlap == Overlap.ALLOW:
        # They were held until now, so their grace begins now.
        deadline = queues[new.queue].clock(now) + grace_period(new.misfire_grace_seconds)
        held = unfinished.filter(stage=Stage.HELD).exclude(BEHIND_SCHEDULE)
        held.filter(miss_at__isnull=False).update(miss_at=deadline)
        held.update(stage=Stage.READY)
        Run.objects.filter(job_id=job_id, has_turn=True).exclude(BEHIND_SCHEDULE).update(has_turn=False)
    elif old.overlap == Overlap.ALLOW:
        # The run that has the turn must wait for the on-time runs beside it, too.
        Run.objects.filter(job_id=job_id, has_turn=True).update(has_turn=False)
        unfinished.filter(stage__in=[Stage.READY, Stage.DELAYED], ready_at__lte=now).update(stage=Stage.HELD)
    outbox.request_overlap_checks([job_id])


def move_stale_time(job_id: int, stale_at: datetime | None, now: datetime) -> None:
    """A job's next fire time has moved, so its newest run, if missed, is worth running until another time."""
    stale_at = stale_at or _FAR_OFF  # not null, so that a resume finds the run again
    newest = Run.objects.filter(UNFINISHED, job_id=job_id, attempt=0, stale_at__gt=now)
    for run in newest.filter(lane=Lane.CATCH_UP, status=Status.WAITING).only("queue"):
        deadline = stale_at - load_queues([run.queue])[run.queue].held(now)
        newest.filter(pk=run.pk, status=Status.WAITING).update(miss_at=deadline)
    newest.update(stale_at=stale_at)


def apply_misfire_policy(job_id: int, stale_at: Callable[[datetime], datetime | None], now: datetime) -> None:
    """A job has a new misfire policy. `stale_at` gives its verdict on a run that was due at a given time."""
    waiting = Run.objects.filter(UNFINISHED, job_id=job_id, status=Status.WAITING, attempt=0)
    runs = lock(
        waiting.filter(trigger=Trigger.SCHEDULE).values_list("id", "queue", "lane", "due_at", "miss_at")
    )
    held = {name: queue.held(now) for name, queue in load_queues(run[1] for run in runs).items()}
    rows = []
    for run_id, queue, lane, due_at, miss_at in runs:
        stale = stale_at(due_at)
        deadline = miss_at if lane == Lane.ON_TIME else stale and stale - held[queue]
        rows.append({"id": run_id, "stale_at": stale, "miss_at": deadline})
    bulk.update(Run, rows)


def mark_watched(job_id: int) -> None:
    """Have a job's unfinished runs leave a notice when they end."""
    Run.objects.filter(UNFINISHED, job_id=job_id, watched=False).update(watched=True)


def shorten_stretch(run_id: int, times: int, until: datetime) -> None:
    Run.objects.filter(pk=run_id, status=Status.SKIPPED).update(stretch_count=times, stretch_until=until)


_FAR_OFF = datetime(3000, 1, 1, tzinfo=UTC)
_MAY_YET_RUN = [Status.WAITING, Status.RUNNING, Status.FAILED, Status.CANCELLED]


def _close_waiting(runs: QuerySet[Run], status: str, reason: str, now: datetime) -> None:
    waiting = runs.filter(UNFINISHED, status=Status.WAITING)
    outbox.request_overlap_checks(waiting.filter(TAKES_TURNS).values_list("job_id", flat=True).distinct())
    sheet = Counters()
    for team_id, queue, count in waiting.values_list("team_id", "queue").annotate(n=Count("*")).order_by():
        sheet.count_end(team_id, queue, status, reason, count)
    sheet.save(now)
    waiting.update(status=status, reason=reason, finished_at=now, stage="", halt="", miss_at=None)
