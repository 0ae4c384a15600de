"""Who hears of the end of an attempt: the job's next run, its dependents, alerts, metrics and the log."""

from datetime import datetime
from typing import Any, NamedTuple

from runs.formats.humanize import error_summary
from runs.leases import attempt_log
from runs.metrics import Counters, Measure
from runs.models.states import Status, Trigger, Trouble
from runs.queue import alert_signals, outbox
from runs.queue.alert_signals import NewSignal
from runs.queue.overlap import behind_schedule, takes_turns


class End(NamedTuple):
    run: Any  # as it was while running
    attempt: dict[str, Any]
    row: dict[str, Any]  # what it is now


def follow(ends: list[End], now: datetime) -> None:
    outbox.request_overlap_checks(run.job_id for run, _, _ in ends if takes_turns(run))
    watched = [(run, row["status"]) for run, _, row in ends if run.watched and row["finished_at"]]
    ended = (
        outbox.Ended(run.job_id, run.idempotency_key, run.scheduled_for, status, behind_schedule(run))
        for run, status in watched
    )
    outbox.notify(ended, now)
    alert_signals.record(_findings(ends), now)
    _tally(ends).save(now)
    attempt_log.write(ends)


def _findings(ends: list[End]) -> list[NewSignal]:
    troubled = {run.job_id for run, _, row in ends if row["status"] == Status.FAILED} - {None}
    troubled |= alert_signals.troubled({run.job_id for run, _, _ in ends} - {None} - troubled)
    news = [end for end in ends if end.run.job_id in troubled] if troubled else []
    found = []
    for run, attempt, row in sorted(news, key=lambda end: end.attempt["finished_at"]):
        which = (run.job_id, run.idempotency_key, run.scheduled_for)
        if row["status"] == Status.FAILED:
            found.append(NewSignal(*which, Trouble.FAILED, error_summary(attempt["error"])))
        elif row["status"] == Status.SUCCEEDED:
            found.append(NewSignal(*which))
    return found


def _tally(ends: list[End]) -> Counters:
    sheet = Counters()
    for run, attempt, row in ends:
        team_id, queue = run.team_id, run.queue
        sheet.count(team_id, queue, Measure.ATTEMPTS, attempt["outcome"])
        if row["finished_at"]:
            sheet.count(team_id, queue, Measure.ENDED, row["status"])
        if run.attempt == 1 and run.trigger != Trigger.BACKFILL:
            sheet.count_lag(team_id, queue, (attempt["started_at"] - run.ready_at).total_seconds())
    return sheet
