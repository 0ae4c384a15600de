"""An instant for which a job that follows others has no run."""

from collections.abc import Callable, Iterator
from datetime import datetime

from django.db.models import Q

from jobs.explaining import pause_history, unfired_times, unscheduled_times
from jobs.explaining.answer import Explanation, Question, Verdict
from jobs.models import Job, JobStatus
from jobs.scheduler.pairing.matching import Matcher, load_matchers
from runs.formats.humanize import quoted, quoted_list
from runs.loop import presence
from runs.models import RunEnded
from runs.models.states import Status

_MOST_TOLD = 5
_UNDER_WAY = (Status.WAITING, Status.RUNNING, Verdict.UPCOMING, Verdict.OVERDUE)
_STANDINGS: dict[str, str] = {
    Status.WAITING: "has a run that is waiting",
    Status.RUNNING: "is running",
    Status.SUCCEEDED: "succeeded",
    Status.FAILED: "failed",
    Status.CANCELLED: "had its run cancelled",
    Status.SKIPPED: "was skipped",
    Verdict.PAUSED: "was paused",
    Verdict.NOT_SCHEDULED: "was not scheduled",
    Verdict.UPCOMING: "is yet to fire",
    Verdict.OVERDUE: "is overdue",
    Verdict.PRUNED: "has no history left",
}


def without_run(asked: Question, verdict_of: Callable[[Job, datetime], str | None]) -> Explanation:
    """`verdict_of` answers the same question for another job and time. It gives None after too many."""
    job, era = asked.job, asked.trail.era_at(asked.at)
    if unfired_times.was_pruned(job, asked.at) and asked.at > job.created_at and not era.cancel:
        return unfired_times.pruned(asked, asked.at)
    edges = list(job.upstream_edges.order_by("upstream_id"))
    by_id = Job.objects.defer("target_json").in_bulk([edge.upstream_id for edge in edges])
    progress = load_matchers(edges).get(job.pk)
    round_at = progress and _round_at(asked, progress)
    missing, times = [edge for edge in edges if not edge.success_key], {}
    if progress and round_at:
        missing, windows = progress.awaited(round_at), progress.rounds.windows(round_at)
        times = {pk: window.start for pk, window in windows.items() if progress.rounds.cadences[pk]}
    awaited = [by_id[edge.upstream_id] for edge in missing if edge.upstream_id in by_id]
    told = [*awaited, *(other for other in by_id.values() if other not in awaited)][:_MOST_TOLD]
    verdicts = {
        other: verdict for other in told if (verdict := verdict_of(other, times.get(other.pk, asked.at)))
    }
    answer = Explanation(Verdict.NOT_SCHEDULED, asked.at, [], upstream=told)

    for_this_time = Q(scheduled_for__range=(asked.at, asked.through)) | Q(scheduled_for__in=times.values())
    ends = RunEnded.objects.filter(for_this_time, job_id__in=by_id)
    unheard_since = min(ends.values_list("at", flat=True)[:100], default=None)
    if round_at:
        # A success that is neither unused nor unheard of went into a run that the round already has.
        if not unheard_since and any(verdicts.get(other) == Status.SUCCEEDED for other in awaited):
            awaited = []
        to_come = [verdicts[other] for other in awaited if other in verdicts and other.pk in times]
        under_way = bool(awaited) and all(verdict in _UNDER_WAY for verdict in to_come)
    else:
        banked = any(
            e.success_scheduled_for and asked.at <= e.success_scheduled_for <= asked.through for e in edges
        )
        fires_in_rounds = progress and progress.rounds.pace
        under_way = not fires_in_rounds and (banked or any(v in _UNDER_WAY for v in verdicts.values()))
    if (under_way or unheard_since) and job.status != JobStatus.CANCELLED:
        answer.sentences += [*_expected(asked, answer), *_standings(verdicts)]
        if unheard_since:
            answer.sentences += [
                "No scheduler has acted on an upstream run's end yet.",
                unfired_times.schedulers(asked),
            ]
            if asked.now - unheard_since > presence.silence_limit():
                answer.verdict = Verdict.OVERDUE
            return answer
    elif era.cancel or asked.at <= job.created_at:
        return unscheduled_times.not_a_fire_time(asked)
    else:
        answer.sentences += [
            "The job had no times of its own then, but followed others."
            if not job.dependent
            else "The job has no times of its own: it fires when each upstream job has succeeded, "
            "for the latest of their times.",
            *_standings(verdicts),
        ]
    if awaited and job.status != JobStatus.CANCELLED:
        answer.sentences.append(
            f"It still waits for a success of {quoted_list([other.name for other in awaited])}."
        )
    if answer.verdict == Verdict.NOT_SCHEDULED:
        unscheduled_times.with_nearest(asked, answer, asked.through)
    return answer


def _round_at(asked: Question, progress: Matcher) -> datetime | None:
    """Return the round that expects a run of some upstream job at the time asked for."""
    for upstream_id in progress.rounds.cadences:
        round_at = progress.rounds.round_of(upstream_id, asked.through)
        if round_at and progress.rounds.windows(round_at)[upstream_id].start >= asked.at:
            return round_at
    return None


def _expected(asked: Question, answer: Explanation) -> Iterator[str]:
    job, era = asked.job, asked.trail.eras[-1]
    resumed = job.paused_until and job.paused_until <= max(asked.at, asked.now)
    if era.pauses and not resumed:
        answer.verdict = Verdict.PAUSED
        yield "If its upstream jobs succeed while it is paused, it is skipped."
        yield from pause_history.pause_story(asked, era)
    else:
        answer.verdict = Verdict.UPCOMING
        yield "It has not fired yet, and will when each upstream job has succeeded."


def _standings(verdicts: dict[Job, str]) -> Iterator[str]:
    if verdicts:
        each = (f"{quoted(job.name)} {_STANDINGS[verdict]}" for job, verdict in verdicts.items())
        yield f"For this time, {'; '.join(each)}."
