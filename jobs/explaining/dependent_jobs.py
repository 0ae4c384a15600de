"""Explains a time for which a dependent job has no run, from the state of its upstream jobs."""

from collections.abc import Callable, Iterator
from datetime import datetime

from django.db.models import Q

from jobs.explaining import pause_history, unfired_times, unscheduled_times
from jobs.explaining.explanation import Explanation, Question, Verdict
from jobs.models import Job, JobStatus
from jobs.scheduler.upstream_matching.matching import Matcher, load_matchers
from runs.formats.humanize import quoted, quoted_list
from runs.loop import presence
from runs.models import RunEnded
from runs.models.states import Status

_MAX_JOBS_NAMED = 5
_IN_PROGRESS = (Status.WAITING, Status.RUNNING, Verdict.UPCOMING, Verdict.OVERDUE)
_IS_DEPENDENT = "The job has no schedule: it fires once all its upstream jobs succeed, for their latest time."
_WAS_DEPENDENT = "The job had no schedule then: it depended on other jobs."
_UPSTREAM_STATES: dict[str, str] = {
    Status.WAITING: "has a run that is waiting",
    Status.RUNNING: "is running",
    Status.SUCCEEDED: "succeeded",
    Status.FAILED: "failed",
    Status.CANCELLED: "had its run cancelled",
    Status.SKIPPED: "was skipped",
    Verdict.PAUSED: "was paused",
    Verdict.NOT_SCHEDULED: "was not scheduled",
    Verdict.UPCOMING: "has not fired yet",
    Verdict.OVERDUE: "is overdue",
    Verdict.PRUNED: "has no history left",
}


def explain_dependent(question: Question, verdict_of: Callable[[Job, datetime], str | None]) -> Explanation:
    """Return the explanation. `verdict_of` gives an upstream job's verdict, or None after too many calls."""
    job, period = question.job, question.history.period_at(question.at)
    if unfired_times.was_pruned(job, question.at) and question.at > job.created_at and not period.cancel:
        return unfired_times.explain_pruned(question, question.at)
    edges = list(job.upstream_edges.order_by("upstream_id"))
    by_id = Job.objects.defer("target_json").in_bulk([edge.upstream_id for edge in edges])
    matcher = load_matchers(edges).get(job.pk)
    round_at = matcher and _round_at(question, matcher)
    missing, times = [edge for edge in edges if not edge.success_key], {}
    if matcher and round_at:
        missing, windows = matcher.awaited(round_at), matcher.rounds.windows(round_at)
        times = {pk: window.start for pk, window in windows.items() if matcher.rounds.cadences[pk]}
    awaited = [by_id[edge.upstream_id] for edge in missing if edge.upstream_id in by_id]
    named = [*awaited, *(other for other in by_id.values() if other not in awaited)][:_MAX_JOBS_NAMED]
    verdicts = {up: verdict for up in named if (verdict := verdict_of(up, times.get(up.pk, question.at)))}
    answer = Explanation(Verdict.NOT_SCHEDULED, question.at, [], upstream=named)

    for_this_time = Q(scheduled_for__range=(question.at, question.through))
    ends = RunEnded.objects.filter(for_this_time | Q(scheduled_for__in=times.values()), job_id__in=by_id)
    unhandled_since = min(ends.values_list("at", flat=True)[:100], default=None)
    if round_at:
        # A success that is neither unused nor unhandled went into a run that the round already has.
        if not unhandled_since and any(verdicts.get(other) == Status.SUCCEEDED for other in awaited):
            awaited = []
        to_come = [verdicts[other] for other in awaited if other in verdicts and other.pk in times]
        in_progress = bool(awaited) and all(verdict in _IN_PROGRESS for verdict in to_come)
    else:
        successes = filter(None, (edge.success_scheduled_for for edge in edges))
        has_success = any(question.at <= time <= question.through for time in successes)
        has_begun = has_success or any(verdict in _IN_PROGRESS for verdict in verdicts.values())
        in_progress = has_begun and not (matcher and matcher.rounds.leader)
    if (in_progress or unhandled_since) and job.status != JobStatus.CANCELLED:
        answer.sentences += [*_expected(question, answer), *_upstream_states(verdicts)]
        if unhandled_since:
            answer.sentences.append("An upstream run has ended, but no scheduler has handled that yet.")
            answer.sentences.append(unfired_times.scheduler_status(question))
            if question.now - unhandled_since > presence.silence_limit():
                answer.verdict = Verdict.OVERDUE
            return answer
    elif period.cancel or question.at <= job.created_at:
        return unscheduled_times.explain_unscheduled(question)
    else:
        answer.sentences += [_IS_DEPENDENT if job.dependent else _WAS_DEPENDENT, *_upstream_states(verdicts)]
    if awaited and job.status != JobStatus.CANCELLED:
        names = quoted_list([other.name for other in awaited])
        answer.sentences.append(f"It is still waiting for {names} to succeed.")
    if answer.verdict == Verdict.NOT_SCHEDULED:
        unscheduled_times.add_nearest(question, answer, question.through)
    return answer


def _round_at(question: Question, matcher: Matcher) -> datetime | None:
    """Return the round that expects a run of some upstream job at the time asked for."""
    for upstream_id in matcher.rounds.cadences:
        round_at = matcher.rounds.round_of(upstream_id, question.through)
        if round_at and matcher.rounds.windows(round_at)[upstream_id].start >= question.at:
            return round_at
    return None


def _expected(question: Question, answer: Explanation) -> Iterator[str]:
    job, period = question.job, question.history.current
    resumed = job.paused_until and job.paused_until <= max(question.at, question.now)
    if period.pauses and not resumed:
        answer.verdict = Verdict.PAUSED
        yield "If its upstream jobs succeed while it is paused, it is skipped."
        yield from pause_history.describe_pause(question, period)
    else:
        answer.verdict = Verdict.UPCOMING
        yield "It has not fired yet. It will fire when all its upstream jobs have succeeded."


def _upstream_states(verdicts: dict[Job, str]) -> Iterator[str]:
    if verdicts:
        each = (f"{quoted(job.name)} {_UPSTREAM_STATES[verdict]}" for job, verdict in verdicts.items())
        yield f"For this time, {'; '.join(each)}."
