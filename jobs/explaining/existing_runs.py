"""The story of a run that exists."""

from collections.abc import Iterator
from datetime import datetime

from jobs.explaining import skipped_runs
from jobs.explaining.answer import Explanation, Question
from runs.formats.humanize import error_summary, format_count, quoted, span
from runs.models import Attempt, Run
from runs.models.states import Halt, Outcome, Status, Trigger
from runs.queue import wait_reasons

_ORIGINS: dict[str, str] = {
    Trigger.MANUAL: "The job was run by hand.",
    Trigger.BACKFILL: "This time was backfilled.",
}
_ENDINGS: dict[str, str] = {
    Outcome.FAILED: "failed",
    Outcome.TIMED_OUT: "timed out",
    Outcome.LOST: "was lost with its worker",
    Outcome.INTERRUPTED: "was interrupted",
}


def explain_run(asked: Question, run: Run, time: datetime) -> Explanation:
    """`time` is the run's own, or one in its stretch."""
    answer = Explanation(run.status, time, [_ORIGINS[run.trigger]] if run.trigger in _ORIGINS else [], run)
    if run.status == Status.WAITING:
        ahead = wait_reasons.blocking_run_id(run)
        answer.other_runs += [ahead] if ahead else []
        answer.sentences += [
            _beginning(asked, run) or f"Run {run.pk} has not begun.",
            *_last_attempt(asked, run),
            *wait_reasons.explain_wait(run, ahead, asked.now, asked.time),
        ]
    elif run.status == Status.RUNNING:
        answer.sentences += _running(asked, run)
    elif run.status in (Status.SKIPPED, Status.CANCELLED):
        answer.sentences += filter(None, [_beginning(asked, run) if run.status == Status.CANCELLED else ""])
        skipped_runs.tell_why(asked, run, answer)
        answer.can_backfill = run.trigger != Trigger.MANUAL and time <= asked.now
    else:
        answer.sentences += _ended(asked, run)
    return answer


def _beginning(asked: Question, run: Run) -> str:
    if not run.started_at:
        return ""
    late = run.started_at - run.due_at
    how = f"{span(late)} after it was due" if late.total_seconds() > 0 else "on time"
    jitter = run.due_at - run.scheduled_for
    if run.trigger == Trigger.SCHEDULE and jitter:
        how += f" (jitter had put it off by {span(jitter)})"
    return f"Run {run.pk} began at {asked.time(run.started_at)}, {how}."


def _running(asked: Question, run: Run) -> Iterator[str]:
    assert run.claimed_at
    yield _beginning(asked, run)
    worker = f" on {run.worker}" if asked.may_see_runs else ""
    yield f"Attempt {run.attempt} has been running{worker} for {span(asked.now - run.claimed_at)}."
    if run.lease_expires_at and run.lease_expires_at < asked.now:
        yield f"Its lease ran out at {asked.time(run.lease_expires_at)}, so its worker may be dead."
    if run.halt == Halt.STOP:
        yield "Its worker has been asked to stop it."
    elif run.halt == Halt.NO_RETRY:
        yield "The job was cancelled: this attempt may finish, but there will be no other."


def _ended(asked: Question, run: Run) -> Iterator[str]:
    assert run.finished_at
    yield _beginning(asked, run)
    took = span(run.finished_at - (run.started_at or run.finished_at))
    if run.status == Status.SUCCEEDED and run.attempt == 1:
        yield f"It succeeded in {took}."
    elif run.status == Status.SUCCEEDED:
        yield f"It succeeded at attempt {run.attempt}, at {asked.time(run.finished_at)}."
    else:
        yield f"It failed for good at {asked.time(run.finished_at)}, after {format_count(run.attempt, 'attempt')}."
        yield from _last_attempt(asked, run)


def _last_attempt(asked: Question, run: Run) -> Iterator[str]:
    if not (asked.may_see_runs and run.attempt):
        return
    last = Attempt.objects.filter(run_id=run.pk, number=run.attempt, outcome__in=_ENDINGS)
    for outcome, error in last.values_list("outcome", "error"):
        why = f": {quoted(error_summary(error))}" if error.strip() else "."
        yield f"Attempt {run.attempt} {_ENDINGS[outcome]}{why}"
