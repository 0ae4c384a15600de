"""Weighs the evidence: a run, then what the job is yet to fire, then what its audit trail tells."""

from datetime import UTC, datetime

from jobs import definitions, schedules
from jobs.explaining import dependent_jobs, existing_runs, run_lookup, unfired_times, unscheduled_times
from jobs.explaining.answer import Explanation, Question, Verdict
from jobs.models import Job, JobStatus
from jobs.operations.job_history import SchedulePeriod
from jobs.people.roles import VIEW_JOB
from jobs.scheduler.timetable import Timetable, zone_or_utc
from jobs.schedules.cron import epoch_seconds
from jobs.schedules.utc_offsets import span_at
from runs.access.callers import Caller
from runs.access.permissions import VIEW_RUN
from runs.models import Run
from runs.models.states import Status, Trigger

_MOST_JOBS_ASKED = 12  # up a chain of dependencies


def explain(caller: Caller, job: Job, at: datetime) -> Explanation:
    """A time with no offset is read in the job's zone. Raises Invalid if the clocks show it twice."""
    caller.require(VIEW_JOB, "have a job explained")
    may_see_runs = caller.may(VIEW_RUN)
    if gap_end := _end_of_gap(job, at):
        return unscheduled_times.in_gap(Question(job, gap_end, caller.now, may_see_runs), at)
    asked = Question(job, definitions.resolve_time(at, job.timezone, "at"), caller.now, may_see_runs)
    answer = _answer(asked, {})
    if answer.run is None and answer.verdict in (Verdict.PAUSED, Verdict.NOT_SCHEDULED):
        answer.can_backfill = _may_be_backfilled(asked, answer.at)
        if asked.at < asked.trail.known_from:
            reach = asked.time(asked.trail.known_from)
            answer.sentences.append(f"This may be wrong: the audit trail was read only back to {reach}.")
    if not may_see_runs:
        answer.run, answer.other_runs = None, []
    return answer


def _answer(asked: Question, known: dict[int, str | None]) -> Explanation:
    job, at, through = asked.job, asked.at, asked.through
    # A fire time moves from the job's row to a backlog, to a stretch, to a run of its own. Read in that
    # order, it cannot slip between two reads.
    backlogs = job.backlogs.filter(first__lte=through, until__gte=at)
    owed = [run_lookup.fire_time(b.schedule, max(at, b.first), min(through, b.until)) for b in backlogs]
    stretch = run_lookup.in_stretch(job, at, through)
    era, today = asked.trail.era_at(at), asked.trail.eras[-1]
    then, now = _fire_time(asked, era), _fire_time(asked, today)
    for time in dict.fromkeys(filter(None, (at, then, now))):
        if run := run_lookup.scheduled(job, time):
            return (
                unfired_times.to_fire(asked, time)
                if _is_early(asked, run)
                else existing_runs.explain_run(asked, run, time)
            )
    if stretch:
        return existing_runs.explain_run(asked, *stretch)
    others = run_lookup.of_any_trigger([job.pk], at, through)
    manual = [run for run in others if run.trigger == Trigger.MANUAL]
    if regular := [run for run in others if run not in manual]:
        return _with_others(existing_runs.explain_run(asked, regular[-1], regular[-1].scheduled_for), others)

    if owed_time := next(filter(None, owed), None):
        answer = unfired_times.in_backlog(asked, owed_time)
    elif now and unfired_times.is_to_fire(asked, now):
        answer = unfired_times.to_fire(asked, now)
    elif now and job.run_at and today.pauses:
        answer = unfired_times.paused(asked, now, today)
    elif then and then > job.created_at:
        answer = unfired_times.never_fired(asked, then)
    elif manual:
        answer = existing_runs.explain_run(asked, manual[-1], manual[-1].scheduled_for)
    elif era.job.dependent:
        answer = dependent_jobs.without_run(
            asked, lambda other, time: _verdict_of(other, time, asked.now, known)
        )
    elif unfired_times.was_pruned(job, at) and unfired_times.was_backfilled(asked, at):
        answer = unfired_times.pruned(asked, at)
    elif not era.schedule and at > job.created_at and not era.cancel:
        answer = _uncomputable(asked, era)
    else:
        answer = unscheduled_times.not_a_fire_time(asked)
    if answer.verdict == Verdict.NOT_SCHEDULED and then and then > job.created_at:
        unscheduled_times.with_nearest(asked, answer, through)
    return _with_others(answer, manual)


def _fire_time(asked: Question, era: SchedulePeriod) -> datetime | None:
    return next(era.schedule.between(asked.at, asked.through), None) if era.schedule else None


def _is_early(asked: Question, run: Run) -> bool:
    """A crowd's runs are recorded ahead, but any change to the job takes them back."""
    return run.status == Status.WAITING and run.scheduled_for > asked.now


def _with_others(answer: Explanation, runs: list[Run]) -> Explanation:
    for run in [run for run in runs if run != answer.run][-3:]:
        origin = ", started by hand," if run.trigger == Trigger.MANUAL else ""
        answer.sentences.append(f"Run {run.pk}{origin} is for this time too: {run.status}.")
        answer.other_runs.append(run.pk)
    return answer


def _verdict_of(upstream: Job, time: datetime, now: datetime, known: dict[int, str | None]) -> str | None:
    if upstream.pk not in known and len(known) < _MOST_JOBS_ASKED:
        known[upstream.pk] = None
        known[upstream.pk] = _answer(Question(upstream, time, now, False), known).verdict
    return known.get(upstream.pk)


def _uncomputable(asked: Question, era: SchedulePeriod) -> Explanation:
    """Any time may have been a fire time, so say what would have become of one."""
    job, at = asked.job, asked.at
    if job.status == JobStatus.ACTIVE and job.next_run_at and job.next_run_at <= min(at, asked.now):
        answer = unfired_times.to_fire(asked, job.next_run_at - Timetable(job).offset)
        answer.at, answer.sentences = at, answer.sentences[:2]
    else:
        answer = unfired_times.never_fired(asked, at)
        if answer.verdict == Verdict.NOT_SCHEDULED:
            answer.sentences = ["It has no run."]
    answer.sentences.append("The schedule cannot be computed, so whether this is a fire time is not known.")
    return answer


def _may_be_backfilled(asked: Question, time: datetime) -> bool:
    """Backfill goes by today's schedule. Before the job existed it would be no remedy for anything."""
    today = asked.trail.eras[-1]
    fits = today.schedule and today.schedule.stretch(time, time)
    return bool(fits and asked.job.created_at < time <= asked.now - today.offset)


def _end_of_gap(job: Job, reading: datetime) -> datetime | None:
    """If the job's clocks jumped over this reading, when they did."""
    if reading.tzinfo or not schedules.EARLIEST.year < reading.year <= schedules.LATEST.year:
        return None
    zone = zone_or_utc(job)
    first, second = (reading.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first <= second:
        return None
    return datetime.fromtimestamp(span_at(schedules.zone(job.timezone), epoch_seconds(first)).start, UTC)
