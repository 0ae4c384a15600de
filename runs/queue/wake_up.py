"""Runs that wait for a time. They have an index of their own, so they cost a claim nothing."""

from datetime import datetime

from django.db.models import Q, QuerySet

from runs.db import bulk
from runs.db.transactions import bounded_atomic, lock_available_rows
from runs.loop.team_shares import first_of_each_team
from runs.models import Run
from runs.models.states import Stage
from runs.models.typed_rows import WakeRow
from runs.queue import transitions
from runs.queue.overlap import behind_schedule, request_overlap_checks, takes_turns


def wake_delayed(now: datetime, limit: int = 1000) -> int:
    """Make the delayed runs whose time has come ready, or held if they need a turn. Return how many."""
    due = Run.objects.filter(stage=Stage.DELAYED, ready_at__lte=now).order_by("ready_at")
    woken = _wake(due, limit)
    if woken == limit:
        woken += _wake(first_of_each_team(Run, Q(stage=Stage.DELAYED), "ready_at", now, limit // 2), limit)
    return woken


def _wake(due: QuerySet[Run], limit: int) -> int:
    with bounded_atomic():
        runs = lock_available_rows(due, WakeRow, limit)
        held = {run.id: run.job_id for run in runs if _needs_turn(run)}
        bulk.update(Run, [transitions.wake(run, needs_turn=run.id in held) for run in runs])
        request_overlap_checks(held.values())
    return len(runs)


def _needs_turn(run: WakeRow) -> bool:
    if not run.has_turn:
        return takes_turns(run)  # Its job may have allowed overlap when it began to wait.
    return behind_schedule(run) and not run.attempts_spent  # Its job may have been paused since its claim.
