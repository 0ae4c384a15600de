"""Describes a pause from the audit trail: who began it, why, and how it ended."""

from collections.abc import Iterator

from jobs.explaining.explanation import Question
from jobs.models import AuditAction
from jobs.operations import audit
from jobs.operations.job_history import PastEvent, SchedulePeriod
from runs.formats.humanize import quoted


def describe_pause(question: Question, period: SchedulePeriod) -> Iterator[str]:
    first, latest = period.pauses[0], period.pauses[-1]
    yield f"The job was paused{question.by(first)}{_end_and_reason(question, first)}"
    if latest is not first:
        yield f"The pause was changed{question.by(latest)}{_end_and_reason(question, latest)}"
    end = end_of_pause(question, period)
    until = question.job.paused_until
    if end and end.action == AuditAction.CANCELLED:
        yield f"It was cancelled{question.by(end)}, while still paused."
    elif end and end.actor == audit.SCHEDULER and end.reason:
        yield f"The pause expired at {question.format(end.at)}."
    elif end:
        backfill = "with" if end.changes.get("backfilled_runs") else "without"
        yield f"It was resumed{question.by(end)}, {backfill} backfill."
    elif until and until <= question.now:
        yield f"The pause expired at {question.format(until)}."
    elif until:
        yield f"It resumes automatically at {question.format(until)}."
    else:
        yield "It stays paused until someone resumes it."


def end_of_pause(question: Question, period: SchedulePeriod) -> PastEvent | None:
    ends = (AuditAction.RESUMED, AuditAction.CANCELLED)
    if period.pauses[-1].action:
        return question.history.after(period.pauses[-1], *ends)
    return next((event for event in question.history.events if event.action in ends), None)


def _end_and_reason(question: Question, pause: PastEvent) -> str:
    until = pause.instant("until")
    lasting = f", until {question.format(until)}" if until else ""
    return lasting + (f", with the reason {quoted(pause.reason)}." if pause.reason.strip() else ".")
