"""Why an instant was no fire time."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from jobs import schedules
from jobs.explaining import nearest_times, pause_history
from jobs.explaining.answer import Explanation, Question, Verdict
from jobs.models import Job
from jobs.operations.job_history import SchedulePeriod
from runs.formats.humanize import quoted

_NEAR_A_CHANGE = timedelta(hours=3)


def not_a_fire_time(asked: Question) -> Explanation:
    answer = Explanation(Verdict.NOT_SCHEDULED, asked.at, list(_reasons(asked)))
    return with_nearest(asked, answer, asked.through)


def in_gap(asked: Question, reading: datetime) -> Explanation:
    """For a reading that the job's clocks never showed. The question's instant is the end of the gap."""
    never = f"{reading:%Y-%m-%d %H:%M:%S} does not exist in {asked.job.timezone}"
    answer = Explanation(Verdict.NOT_SCHEDULED, asked.at, [f"{never}, because the clocks go forward."])
    answer.in_gap = True
    with_nearest(asked, answer, asked.at - timedelta.resolution)
    if len(answer.sentences) > 2 and f"{reading:%H:%M on %Y-%m-%d}" in answer.sentences[1]:
        del answer.sentences[0]  # The schedule's own note says it, and what follows from it.
    return answer


def with_nearest(asked: Question, answer: Explanation, through: datetime) -> Explanation:
    before, after = answer.before, answer.after = nearest_times.around(asked, asked.at, through)
    if schedule := asked.trail.era_at(asked.at).schedule:
        near = [time for time in (before, after) if time and abs(time - asked.at) < _NEAR_A_CHANGE]
        answer.sentences += schedules.clock_change_notes(schedule, near)
    if before and after:
        answer.sentences.append(f"The nearest fire times are {asked.time(before)} and {asked.time(after)}.")
    elif only := before or after:
        answer.sentences.append(f"The nearest fire time is {asked.time(only)}.")
    return answer


def _reasons(asked: Question) -> Iterator[str]:
    at, era = asked.at, asked.trail.era_at(asked.at)
    then, past = era.job, at <= asked.now
    if at <= then.created_at:
        yield f"The job did not exist yet: it was created at {asked.time(then.created_at)}."
        return
    if era.cancel:
        yield f"The job was cancelled{pause_history.by(asked, era.cancel)}."
        return
    if then.starts_at and at < then.starts_at:
        yield f"This is before the start of the job's schedule, {asked.time(then.starts_at)} (starts_at)."
    elif then.ends_at and at > then.ends_at:
        yield f"This is after the end of the job's schedule, {asked.time(then.ends_at)} (ends_at)."
    else:
        outdated = era.edit is not asked.trail.eras[-1].edit
        schedule = _schedule(asked, era, outdated)
        yield f"This {'was' if past else 'is'} not a fire time: the job's schedule {schedule}."
    yield from _edits(asked, era)
    ran_out = era is asked.trail.eras[-1] and then.paused_until and then.paused_until <= at
    if era.pauses and past and not ran_out:
        yield f"Besides, the job had been paused{pause_history.by(asked, era.pauses[0])}."


def _schedule(asked: Question, era: SchedulePeriod, outdated: bool) -> str:
    verb, job = "was then" if outdated else "is", era.job
    if job.run_at:
        return f"{verb} once, at {asked.time(job.run_at)}"
    if not era.schedule:
        return "cannot be computed"
    return f"{verb} {quoted(era.schedule.describe())}{_cron(job)}"


def _cron(job: Job) -> str:
    return f" ({job.cron} in {job.timezone})" if job.cron else ""


def _edits(asked: Question, era: SchedulePeriod) -> Iterator[str]:
    """People ask about a time because they remember a schedule that has it."""
    eras = asked.trail.eras
    fits = [bool(other.schedule and other.schedule.stretch(asked.at, asked.through)) for other in eras]
    place = next(index for index, other in enumerate(eras) if other is era)
    if fits[-1] and eras[-1].edit:
        yield f"It fits today's schedule, but that was set only later,{pause_history.by(asked, eras[-1].edit)}."
    elif edit := next((eras[index + 1].edit for index in reversed(range(place)) if fits[index]), None):
        yield f"It fitted an earlier schedule, which was changed{pause_history.by(asked, edit)}."
