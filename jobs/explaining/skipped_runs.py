"""Why a run was skipped or cancelled, and by whom or what."""

from datetime import datetime

from django.db.models import Q

from jobs.explaining import pause_history, run_lookup
from jobs.explaining.answer import Explanation, Question
from jobs.models import AuditAction, Job
from jobs.operations.job_history import recent_events
from jobs.scheduler.timetable import Timetable
from runs.formats.humanize import quoted, span
from runs.models import Attempt, Run
from runs.models.states import Lane, Overlap, Reason, Status, Trigger
from runs.queue import overlap


def tell_why(asked: Question, run: Run, answer: Explanation) -> None:
    assert run.finished_at
    if run.status == Status.SKIPPED:
        what = "It was skipped"
    else:
        what = "It was cancelled" if run.started_at else f"Run {run.pk} was cancelled before it began"
    cause, *more = _cause(asked, run, run.finished_at, answer)
    answer.sentences += [f"{what}, because {cause}.", *more]
    if run.stretch_until and (run.stretch_count or 0) > 1:
        first, last = asked.time(run.scheduled_for), asked.time(run.stretch_until)
        answer.sentences.append(f"In all, {run.stretch_count:,} fire times were, from {first} to {last}.")


def _cause(asked: Question, run: Run, end: datetime, answer: Explanation) -> list[str]:
    """A clause, and any further sentences."""
    match run.reason:
        case Reason.MISFIRE:
            late = span(end - (answer.at + (run.due_at - run.scheduled_for)))
            return [
                f"it was missed: {late} after it was due, it had not begun",
                f"The job's grace was {span(run.misfire_grace_seconds)}, "
                "and its misfire policy did not have this time caught up.",
            ]
        case Reason.OVERLAP if run.overlap == Overlap.REPLACE:
            return ["a later run took its place before it began (overlap: replace)"]
        case Reason.OVERLAP:
            return _overlap(asked, run, end, answer)
        case Reason.REPLACED:
            return ["a later run replaced it (overlap: replace)"]
        case Reason.UPSTREAM_FAILED:
            return _upstream_failure(asked, run, answer)
        case Reason.PAUSED:
            return _pause(asked, run, end)
        case Reason.CANCELLED:
            return [_cancellation(asked, run, end)]
        case Reason.RESCHEDULED:
            edits = [deed for deed in asked.trail.deeds if deed.at <= end and "run_at" in deed.changes]
            return [f"the job's time was moved{pause_history.by(asked, edits[-1]) if edits else ''}"]
        case Reason.BROKEN_SCHEDULE:
            return ["the job's fire times from here on could not be computed"]
    return [f"of this: {run.get_reason_display()}"]


def _overlap(asked: Question, run: Run, end: datetime, answer: Explanation) -> list[str]:
    if run.overlap == Overlap.QUEUE:
        return [f"{overlap.MAX_QUEUED} earlier runs were waiting for their turn already (overlap: queue)"]
    rival = _in_the_way(asked, run, end)
    if rival is None:
        return ["an earlier run was unfinished (overlap: skip)"]
    answer.other_runs.append(rival.pk)
    since = f"That one ended at {asked.time(rival.finished_at)}." if rival.finished_at else ""
    return [
        f"run {rival.pk}, for {asked.time(rival.scheduled_for)}, was unfinished (overlap: skip)",
        since or f"That one is still {rival.status}.",
    ]


def _in_the_way(asked: Question, run: Run, then: datetime) -> Run | None:
    ids = list(
        run_lookup.newest_runs(asked.job.pk, run.pk).values_list("id", flat=True)[
            : run_lookup.MAX_RUNS_SEARCHED
        ]
    )
    ids += Run.objects.filter(job_id=asked.job.pk, has_turn=True).values_list("id", flat=True)
    open_then = run_lookup.runs().filter(Q(finished_at=None) | Q(finished_at__gte=then), pk__in=ids)
    rivals = open_then.exclude(status=Status.SKIPPED).exclude(trigger=Trigger.BACKFILL)
    retries = recent_events(asked.job.pk).filter(action=AuditAction.RUN_RETRIED, at__gt=then)
    retried = set(retries.values_list("changes__run", flat=True))
    for rival in sorted(rivals, key=lambda r: (r.lane != Lane.ON_TIME, r.finished_at == then, -r.pk)):
        # One that was retried since may have been over at the time.
        under_way = Attempt.objects.filter(run_id=rival.pk, started_at__lte=then, finished_at__gte=then)
        if rival.pk < run.pk and (rival.pk not in retried or under_way.exists()):
            return rival
    return None


def _upstream_failure(asked: Question, run: Run, answer: Explanation) -> list[str]:
    table, time = Timetable(asked.job), run.scheduled_for
    for cause in run_lookup.of_any_trigger(asked.job.depends_on, time, time):
        # The skipped run's key follows from that of the run that caused it.
        if table.key(time, cause.idempotency_key.bytes) != run.idempotency_key:
            continue
        for upstream in Job.objects.filter(pk=cause.job_id or 0).only("name"):
            answer.upstream.append(upstream)
            answer.other_runs.append(cause.pk)
            which = f"run {cause.pk} of the upstream job {quoted(upstream.name)}"
            if cause.status == Status.SKIPPED:
                return [f"{which} was itself skipped, after a failure further up"]
            if cause.status == Status.SUCCEEDED:
                return [f"{which} failed", "That run has since been retried, and succeeded."]
            others = " and each other upstream job has an unused success for that time"
            also = others if len(asked.job.depends_on) > 1 else ""
            return [f"{which} failed", f"If a retry of that run succeeds{also}, this one is revived."]
    return ["an upstream job failed"]


def _pause(asked: Question, run: Run, end: datetime) -> list[str]:
    pauses = [deed for deed in asked.trail.deeds if deed.action == AuditAction.PAUSED and deed.at <= end]
    if run.status == Status.CANCELLED:
        who = pause_history.by(asked, pauses[-1]) if pauses else ""
        return [f"the job was paused{who}, and its waiting runs were cancelled with that"]
    eras = [era for era in asked.trail.eras if era.pauses and era.since <= end]
    cause = "the job was paused" + ("" if run.trigger == Trigger.DEPENDENCY else " before it was fired")
    return [cause, *(pause_history.pause_story(asked, eras[-1]) if eras else ())]


def _cancellation(asked: Question, run: Run, end: datetime) -> str:
    of_run = Q(action=AuditAction.RUN_CANCELLED, changes__run=run.pk)
    events = recent_events(asked.job.pk).filter(of_run | Q(action=AuditAction.CANCELLED), at__lte=end)
    for action, actor, at in events.reverse().values_list("action", "actor", "at")[:1]:
        what = "asked for that" if action == AuditAction.RUN_CANCELLED else "cancelled the job"
        return f"{actor} {what} at {asked.time(at)}"
    return "someone cancelled it, or its job"
