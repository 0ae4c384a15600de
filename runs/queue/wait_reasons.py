"""Says in words what a waiting run waits for, for the console, the commands and `explain`."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from runs.conf import conf
from runs.formats.humanize import format_relative
from runs.limits.queues import load_queues
from runs.loop import presence
from runs.models import Run
from runs.models.run import LEASED, UNFINISHED
from runs.models.states import Lane, Overlap, Stage, Trigger
from runs.queue.overlap import behind_schedule
from runs.queue.paused_jobs import paused_among
from runs.queue.start_deadlines import TASK_WAIT_LIMIT

_PAUSED = "The queue {} is paused: nothing in it starts until it is resumed."


def blocking_run_id(run: Run) -> int | None:
    """Return the id of the run whose end a held run waits for, if there is one."""
    if run.stage != Stage.HELD:
        return None
    holders = Run.objects.filter(job_id=run.job_id, has_turn=True).values_list("id", "finished_at")
    for pk, finished_at in holders:
        if pk != run.pk and not finished_at:
            return int(pk)
    # A run can be under way without the turn, from a time when its job allowed overlap.
    lanes = [Lane.CATCH_UP] if run.overlap == Overlap.ALLOW else Lane.values
    under_way = Run.objects.filter(UNFINISHED, job_id=run.job_id, lane__in=lanes, stage="")
    return next(iter(under_way.values_list("id", flat=True)[:1]), None)


def held_by_pause(runs: Iterable[Run]) -> set[int]:
    """Return the ids of those runs that wait for their job to be resumed."""
    held = [run for run in runs if run.stage == Stage.HELD and not run.despite_pause]
    paused = paused_among(run.job_id for run in held)
    return {run.pk for run in held if run.job_id in paused and (behind_schedule(run) or _behind_missed(run))}


def explain_wait(
    run: Run, ahead: int | None, now: datetime, format_time: Callable[[datetime], str]
) -> Iterator[str]:
    """Yield a sentence for each thing that holds the run back. `ahead` is its `blocking_run_id`."""
    queue_reasons = list(_queue_reasons(run.queue, now))
    if run.task_missing_since and (target := run.target):
        yield (
            f"It waits for a worker that has the task {target['task']}: {run.worker} lacks it. "
            f"It fails if none has taken it by {format_time(run.task_missing_since + TASK_WAIT_LIMIT)}."
        )
    elif run.ready_at > now:
        what = "its next attempt" if run.attempt else "its time"
        yield f"It waits for {what}, at {format_time(run.ready_at)} ({format_relative(run.ready_at, now)})."
    elif held_by_pause([run]):
        yield "Its job is paused, which holds the runs that are behind schedule until the job is resumed."
    elif run.stage == Stage.HELD:
        yield f"It waits for {f'run {ahead}' if ahead else 'its turn'}, as {_why_one_at_a_time(run)}."
    elif not queue_reasons:
        yield f"It waits for a free worker that serves the queue {run.queue}."
    yield from queue_reasons
    if run.lane == Lane.CATCH_UP:
        rate = conf.catchup_per_second
        limit = f", and at most {rate:g} such runs start a second" if rate else ""
        how = "backfilled" if run.trigger == Trigger.BACKFILL else "missed"
        yield f"It was {how}, so runs that are on time go first{limit}."


def explain_unserved_queue(queue: str, now: datetime) -> str | None:
    """Return a sentence if no live worker serves the queue, or else None."""
    if presence.count_workers([queue], now)[queue]:
        return None
    return f"No live worker serves the queue {queue}: start one with “run_worker --queues {queue}”."


def explain_stalled_queue(queue: str, now: datetime) -> str | None:
    """Return why nothing in this queue can start, or None if runs can."""
    return _PAUSED.format(queue) if load_queues([queue])[queue].paused else explain_unserved_queue(queue, now)


def _behind_missed(run: Run) -> bool:
    """Return whether the run must follow an older one that is missed or backfilled."""
    older = Run.objects.filter(UNFINISHED, job_id=run.job_id, lane=Lane.CATCH_UP, stage=Stage.HELD)
    return run.overlap == Overlap.QUEUE and older.filter(scheduled_for__lt=run.scheduled_for).exists()


def _why_one_at_a_time(run: Run) -> str:
    if run.overlap == Overlap.ALLOW:
        return "the job's missed, backfilled and piled-up runs go one at a time"
    return "the job's runs may not overlap"


def _queue_reasons(name: str, now: datetime) -> Iterator[str]:
    queue = load_queues([name])[name]
    if queue.paused:
        yield _PAUSED.format(name)
    elif queue.max_running and Run.objects.filter(LEASED, queue=name).count() >= queue.max_running:
        yield f"The queue {name} is at its limit of {queue.max_running:,} running at once."
    if queue.max_per_second is not None and not queue.paused:
        yield f"The queue {name} lets at most {queue.max_per_second:g} start a second."
    if unserved := explain_unserved_queue(name, now):
        yield unserved
