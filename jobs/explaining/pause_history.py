"""Pauses and cancellations, as the audit trail tells of them."""

from collections.abc import Iterator

from jobs.explaining.answer import Question
from jobs.models import AuditAction
from jobs.operations import audit
from jobs.operations.job_history import PastEvent, SchedulePeriod
from runs.formats.humanize import quoted


def by(asked: Question, deed: PastEvent) -> str:
    """Nothing for a deed that lies too far back in the trail to have been read."""
    who = "the scheduler" if deed.actor == audit.SCHEDULER else deed.actor
    return f" by {who} at {asked.time(deed.at)}" if deed.action else ""


def pause_story(asked: Question, era: SchedulePeriod) -> Iterator[str]:
    first, latest = era.pauses[0], era.pauses[-1]
    yield f"The job was paused{by(asked, first)}{_terms(asked, first)}"
    if latest is not first:
        yield f"The pause was changed{by(asked, latest)}{_terms(asked, latest)}"
    end = end_of_pause(asked, era)
    until = asked.job.paused_until
    if end and end.action == AuditAction.CANCELLED:
        yield f"Still paused, it was cancelled{by(asked, end)}."
    elif end and end.actor == audit.SCHEDULER and end.reason:
        yield f"The pause ran out at {asked.time(end.at)}."
    elif end:
        backfill = "with" if end.changes.get("backfilled_runs") else "without"
        yield f"It was resumed{by(asked, end)}, {backfill} backfill."
    elif until and until <= asked.now:
        yield f"The pause ran out at {asked.time(until)}."
    elif until:
        yield f"It resumes by itself at {asked.time(until)}."
    else:
        yield "It stays paused until someone resumes it."


def end_of_pause(asked: Question, era: SchedulePeriod) -> PastEvent | None:
    ends = (AuditAction.RESUMED, AuditAction.CANCELLED)
    if era.pauses[-1].action:
        return asked.trail.after(era.pauses[-1], *ends)
    return next((deed for deed in asked.trail.deeds if deed.action in ends), None)


def _terms(asked: Question, pause: PastEvent) -> str:
    until = pause.instant("until")
    lasting = f", until {asked.time(until)}" if until else ""
    return lasting + (f", with the reason {quoted(pause.reason)}." if pause.reason.strip() else ".")
