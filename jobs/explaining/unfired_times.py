"""Fire times that have no run: those still to be fired, and those that never will be."""

from collections.abc import Iterator
from datetime import datetime

from jobs.explaining import pause_history
from jobs.explaining.answer import Explanation, Question, Verdict
from jobs.models import AuditAction, Job, JobStatus
from jobs.operations import audit
from jobs.operations.job_history import SchedulePeriod
from jobs.scheduler.timetable import Timetable
from jobs.schedules.misfire import Misfire
from runs.conf import conf
from runs.formats.humanize import format_count, relative, span
from runs.limits.queues import load_queues
from runs.loop import presence
from runs.models.states import ProcessRole
from runs.queue import wait_reasons

_ONCE_MISSED: dict[str, str] = {
    Misfire.RUN_ALL: "It will still be run, however late (misfire: run_all).",
    Misfire.RUN_LATEST: "Once missed, it is run only if it is the newest fire time (misfire: run_latest).",
    Misfire.SKIP: "Once missed, it is skipped (misfire: skip).",
}


def is_to_fire(asked: Question, time: datetime) -> bool:
    """Whether a scheduler will yet come to this time of today's schedule, if nobody changes anything."""
    job, table = asked.job, Timetable(asked.job)
    if job.status == JobStatus.PAUSED and job.paused_until and job.run_at:
        return job.paused_until <= max(time + table.offset, asked.now)
    if job.status == JobStatus.PAUSED and job.paused_until:
        return time + table.offset >= job.paused_until and time > (job.last_scheduled_at or job.created_at)
    if job.status in (JobStatus.PAUSED, JobStatus.CANCELLED):
        return False
    return time > asked.now or bool(table.pending and table.pending <= time)


def to_fire(asked: Question, time: datetime) -> Explanation:
    job, now = asked.job, asked.now
    due = time + Timetable(job).offset
    if due <= now:
        late = f"It was due at {asked.time(due)}, {relative(due, now)}, and has not been fired."
        return Explanation(Verdict.OVERDUE, time, [late, schedulers(asked), _ONCE_MISSED[job.misfire]])
    return Explanation(Verdict.UPCOMING, time, list(_upcoming(asked, time, due)))


def in_backlog(asked: Question, time: datetime) -> Explanation:
    what = "It is due, and in a backlog of the job's fire times that is being worked off, oldest first."
    return Explanation(Verdict.OVERDUE, time, [what, schedulers(asked), _ONCE_MISSED[asked.job.misfire]])


def schedulers(asked: Question) -> str:
    if alive := presence.live(asked.now).filter(role=ProcessRole.SCHEDULER).count():
        return f"{format_count(alive, 'scheduler')} {'is' if alive == 1 else 'are'} alive, and should come to it."
    heard = presence.last_seen(ProcessRole.SCHEDULER)
    last = f" (the last was heard of at {asked.time(heard)})" if heard else ""
    return f"No scheduler is alive{last}: start one with “run_scheduler”."


def never_fired(asked: Question, time: datetime) -> Explanation:
    """For a time that was on the job's schedule of the day, has no run, and is not to be fired."""
    passed = list(_eras_until_due(asked, time))
    era = passed[-1]
    if was_pruned(asked.job, time) and (not era.stopped or was_backfilled(asked, time)):
        return pruned(asked, time)
    # A stop within the jitter can cost the fire time, though it was over when that was due.
    era = next((era for era in reversed(passed) if era.stopped), None) or _broken(asked, time) or era
    if era.cancel:
        return Explanation(
            Verdict.NOT_SCHEDULED, time, [f"The job was cancelled{pause_history.by(asked, era.cancel)}."]
        )
    if era.pauses:
        return paused(asked, time, era)
    edit = next((later.edit for later in asked.trail.eras if later.edit and later.since >= time), None)
    if edit:
        why = f"It had not been fired when the job's schedule was changed{pause_history.by(asked, edit)}."
    else:
        why = "It fits the job's schedule as that is computed today, but no run was recorded for it."
    return Explanation(Verdict.NOT_SCHEDULED, time, [why])


def paused(asked: Question, time: datetime, era: SchedulePeriod) -> Explanation:
    first = f"It {'falls' if time > asked.now else 'fell'} in a pause."
    answer = Explanation(Verdict.PAUSED, time, [first, *pause_history.pause_story(asked, era)])
    if pause_history.end_of_pause(asked, era) is None and asked.job.run_at == time:
        answer.sentences.append("A one-time job is kept: when it resumes, its misfire policy applies.")
    return answer


def was_pruned(job: Job, time: datetime) -> bool:
    return bool(job.pruned_until and time <= job.pruned_until)


def pruned(asked: Question, time: datetime) -> Explanation:
    assert asked.job.pruned_until
    gone = f"The job's history up to {asked.time(asked.job.pruned_until)} has been pruned"
    kept = f"Runs are kept for {conf.retention_days:g} days."
    return Explanation(
        Verdict.PRUNED, time, [f"{gone}, so what became of this time is no longer known.", kept]
    )


def was_backfilled(asked: Question, time: datetime) -> bool:
    """Whether someone had a run made for this time afterwards."""
    trail = asked.trail
    for era in trail.eras:
        if era.until < time or not (era.schedule and era.schedule.stretch(time, time)):
            continue
        if era.job.run_at and not era.stopped:
            return True
        for deed in (deed for deed in trail.deeds if era.since <= deed.at <= era.until):
            start, end = deed.instant("start"), deed.instant("end")
            if deed.changes.get("backfilled_runs") and era.pauses:
                start, end = era.pauses[0].at - era.offset, deed.at - era.offset
            if start and end and start <= time <= min(end, deed.at - era.offset):
                return True
    return False


def _upcoming(asked: Question, time: datetime, due: datetime) -> Iterator[str]:
    job, now = asked.job, asked.now
    if due == time:
        yield f"It is a fire time, and is due {relative(due, now)}."
    else:
        jitter = f"jitter puts it off by {span(due - time)}"
        yield f"It is a fire time, but {jitter}: it is due at {asked.time(due)}, {relative(due, now)}."
    if job.paused_until and job.paused_until > now:
        yield f"The job is paused now, but resumes by itself at {asked.time(job.paused_until)}."
    if not presence.live(now).filter(role=ProcessRole.SCHEDULER).exists():
        yield schedulers(asked)
    if load_queues([job.queue])[job.queue].paused:
        yield f"The queue {job.queue} is paused, and will hold its run back until it is resumed."
    if nobody := wait_reasons.explain_unserved_queue(job.queue, now):
        yield nobody


def _eras_until_due(asked: Question, time: datetime) -> Iterator[SchedulePeriod]:
    for era in asked.trail.eras:
        if era.until >= time or era is asked.trail.eras[-1]:
            yield era
            if time + era.offset <= era.until:
                return


def _broken(asked: Question, time: datetime) -> SchedulePeriod | None:
    """A scheduler's pause reaches back to the first fire time that it could not fire."""
    following = next((era for era in asked.trail.eras if era.since >= time), None)
    pause = following.pauses[0] if following and following.pauses else None
    return (
        following if pause and (pause.action, pause.actor) == (AuditAction.PAUSED, audit.SCHEDULER) else None
    )
