"""An instant for which a job that follows others has no run."""

from collections.abc import Callable, Iterator

from jobs.explaining import stops, unfired, unscheduled
from jobs.explaining.answer import Explanation, Question, Verdict
from jobs.models import Job, JobStatus
from runs import presence
from runs.models import Notice
from runs.states import Status
from runs.words import listed, quoted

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


def without_run(asked: Question, verdict_of: Callable[[Job], str | None]) -> Explanation:
    """`verdict_of` answers the same question for another job, or gives None once enough were asked."""
    job, era = asked.job, asked.trail.era_at(asked.at)
    if unfired.was_pruned(job, asked.at) and asked.at > job.created_at and not era.cancel:
        return unfired.pruned(asked, asked.at)
    edges = list(job.upstream_edges.order_by("upstream_id"))
    by_id = Job.objects.defer("target_json").in_bulk([edge.upstream_id for edge in edges])
    awaited = [
        by_id[edge.upstream_id] for edge in edges if not edge.success_key and edge.upstream_id in by_id
    ]
    told = [*awaited, *(other for other in by_id.values() if other not in awaited)][:_MOST_TOLD]
    verdicts = {other: verdict for other in told if (verdict := verdict_of(other))}
    answer = Explanation(Verdict.NOT_SCHEDULED, asked.at, [], upstream=told)

    ends = Notice.objects.filter(job_id__in=by_id, scheduled_for__range=(asked.at, asked.through))
    unheard_since = min(ends.values_list("at", flat=True)[:100], default=None)
    banked = any(
        e.success_scheduled_for and asked.at <= e.success_scheduled_for <= asked.through for e in edges
    )
    under_way = unheard_since or banked or any(verdict in _UNDER_WAY for verdict in verdicts.values())
    if under_way and job.status != JobStatus.CANCELLED:
        answer.sentences += [*_expected(asked, answer), *_standings(verdicts)]
        if unheard_since:
            answer.sentences += [
                "No scheduler has acted on an upstream run's end yet.",
                unfired.schedulers(asked),
            ]
            if asked.now - unheard_since > presence.patience():
                answer.verdict = Verdict.OVERDUE
            return answer
    elif era.cancel or asked.at <= job.created_at:
        return unscheduled.not_a_fire_time(asked)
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
            f"It still waits for a success of {listed([other.name for other in awaited])}."
        )
    if answer.verdict == Verdict.NOT_SCHEDULED:
        unscheduled.with_nearest(asked, answer, asked.through)
    return answer


def _expected(asked: Question, answer: Explanation) -> Iterator[str]:
    job, era = asked.job, asked.trail.eras[-1]
    resumed = job.paused_until and job.paused_until <= max(asked.at, asked.now)
    if era.pauses and not resumed:
        answer.verdict = Verdict.PAUSED
        yield "If its upstream jobs succeed while it is paused, it is skipped."
        yield from stops.pause_story(asked, era)
    else:
        answer.verdict = Verdict.UPCOMING
        yield "It has not fired yet, and will when each upstream job has succeeded."


def _standings(verdicts: dict[Job, str]) -> Iterator[str]:
    if verdicts:
        each = (f"{quoted(job.name)} {_STANDINGS[verdict]}" for job, verdict in verdicts.items())
        yield f"For this time, {'; '.join(each)}."
