"""Explains fire times that have no run: those still to be fired, and those that never will be."""

from collections.abc import Iterator
from datetime import datetime

from jobs.explaining import pause_history
from jobs.explaining.explanation import Explanation, Question, Verdict
from jobs.models import AuditAction, Job, JobStatus
from jobs.operations import audit, status_changes
from jobs.operations.job_history import SchedulePeriod
from jobs.scheduler.job_timing import jitter_of, timing_of
from jobs.schedules.misfire import Misfire
from runs.conf import conf
from runs.formats.humanize import format_count, format_duration, format_relative
from runs.limits.queues import load_queues
from runs.loop import presence
from runs.models.states import ProcessRole
from runs.queue import wait_reasons

_IF_MISSED: dict[str, str] = {
    Misfire.RUN_ALL: "It will still run, however late (misfire: run_all).",
    Misfire.RUN_LATEST: "If it is missed, it runs only if it is the latest fire time (misfire: run_latest).",
    Misfire.SKIP: "If it is missed, it is skipped (misfire: skip).",
}


def will_fire(question: Question, time: datetime) -> bool:
    """Return whether a scheduler will still fire this time of the current schedule, if nothing changes."""
    job, timing = question.job, timing_of(question.job)
    if job.status == JobStatus.PAUSED and job.paused_until and job.run_at:
        return job.paused_until <= max(time + timing.jitter, question.now)
    if job.status == JobStatus.PAUSED and job.paused_until:
        return time + timing.jitter >= job.paused_until and time > (job.last_scheduled_at or job.created_at)
    if status_changes.is_stopped(job):
        return False
    return time > question.now or bool(timing.next_fire_time and timing.next_fire_time <= time)


def explain_pending(question: Question, time: datetime) -> Explanation:
    due, now = time + jitter_of(question.job), question.now
    if due > now:
        return Explanation(Verdict.UPCOMING, time, list(_upcoming(question, time, due)))
    late = f"It was due at {question.format(due)}, {format_relative(due, now)}, and has not been fired."
    return explain_overdue(question, time, late)


def explain_overdue(question: Question, time: datetime, cause: str) -> Explanation:
    sentences = [cause, scheduler_status(question), _IF_MISSED[question.job.misfire]]
    return Explanation(Verdict.OVERDUE, time, sentences)


def scheduler_status(question: Question) -> str:
    if alive := presence.live(question.now).filter(role=ProcessRole.SCHEDULER).count():
        verb = "is" if alive == 1 else "are"
        return f"{format_count(alive, 'scheduler')} {verb} alive, and should fire it soon."
    heard = presence.last_seen(ProcessRole.SCHEDULER)
    last = f" (the last heartbeat was at {question.format(heard)})" if heard else ""
    return f"No scheduler is alive{last}: start one with “run_scheduler”."


def explain_never_fired(question: Question, time: datetime) -> Explanation:
    """Explain a time that was on the job's schedule then, has no run, and will not be fired."""
    passed = list(_periods_until_due(question, time))
    period = passed[-1]
    if was_pruned(question.job, time) and (not period.stopped or was_backfilled(question, time)):
        return explain_pruned(question, time)
    # A pause during the jitter can drop the fire time, even if it had ended when the run was due.
    stopped = [each for each in passed if each.stopped]
    period = stopped[-1] if stopped else _paused_as_broken(question, time) or period
    later_edits = [each.edit for each in question.history.periods if each.edit and each.since >= time]
    if period.cancel:
        why = f"The job was cancelled{question.by(period.cancel)}."
    elif period.pauses:
        return explain_paused(question, time, period)
    elif later_edits:
        why = f"It had not been fired when the job's schedule was changed{question.by(later_edits[0])}."
    else:
        why = "It matches the job's schedule, but no run was recorded for it."
    return Explanation(Verdict.NOT_SCHEDULED, time, [why])


def explain_paused(question: Question, time: datetime, period: SchedulePeriod) -> Explanation:
    first = f"It {'falls' if time > question.now else 'fell'} in a pause."
    answer = Explanation(Verdict.PAUSED, time, [first, *pause_history.describe_pause(question, period)])
    if pause_history.end_of_pause(question, period) is None and question.job.run_at == time:
        answer.sentences.append("When this one-time job resumes, its misfire policy decides if it runs.")
    return answer


def was_pruned(job: Job, time: datetime) -> bool:
    return bool(job.pruned_until and time <= job.pruned_until)


def explain_pruned(question: Question, time: datetime) -> Explanation:
    assert question.job.pruned_until
    gone = f"The job's history up to {question.format(question.job.pruned_until)} has been pruned"
    kept = f"Runs are kept for {conf.retention_days:g} days."
    return Explanation(Verdict.PRUNED, time, [f"{gone}, so this time's outcome is unknown.", kept])


def was_backfilled(question: Question, time: datetime) -> bool:
    """Return whether the audit trail shows that a run was created for this time afterwards."""
    history = question.history
    for period in history.periods:
        if period.until < time or not period.first_fire_time(time, time):
            continue
        if period.job.run_at and not period.stopped:
            return True
        for event in (event for event in history.events if period.since <= event.at <= period.until):
            start, end = event.instant("start"), event.instant("end")
            if event.changes.get("backfilled_runs") and period.pauses:
                start, end = period.pauses[0].at - period.jitter, event.at - period.jitter
            if start and end and start <= time <= min(end, event.at - period.jitter):
                return True
    return False


def _upcoming(question: Question, time: datetime, due: datetime) -> Iterator[str]:
    job, now = question.job, question.now
    if due == time:
        yield f"It is a fire time, and is due {format_relative(due, now)}."
    else:
        jitter = f"jitter delays it by {format_duration(due - time)}"
        when = f"{question.format(due)}, {format_relative(due, now)}"
        yield f"It is a fire time, but {jitter}: it is due at {when}."
    if job.paused_until and job.paused_until > now:
        yield f"The job is paused now, but resumes automatically at {question.format(job.paused_until)}."
    if not presence.live(now).filter(role=ProcessRole.SCHEDULER).exists():
        yield scheduler_status(question)
    if load_queues([job.queue])[job.queue].paused:
        yield f"The queue {job.queue} is paused, so the run will wait until the queue is resumed."
    if nobody := wait_reasons.explain_unserved_queue(job.queue, now):
        yield nobody


def _periods_until_due(question: Question, time: datetime) -> Iterator[SchedulePeriod]:
    for period in question.history.periods:
        if period.until >= time or period is question.history.current:
            yield period
            if time + period.jitter <= period.until:
                return


def _paused_as_broken(question: Question, time: datetime) -> SchedulePeriod | None:
    """Return the next period if a scheduler paused the job: that pause covers the time that it failed on."""
    following = next((period for period in question.history.periods if period.since >= time), None)
    pause = following.pauses[0] if following and following.pauses else None
    by_scheduler = pause and (pause.action, pause.actor) == (AuditAction.PAUSED, audit.SCHEDULER)
    return following if by_scheduler else None
