"""Removing history."""

from django.db.models import QuerySet

from runs import bulk
from runs.models import Attempt, Run
from runs.transactions import take


def remove(runs: QuerySet[Run], limit: int) -> int:
    """Delete up to `limit` finished ones of these runs, and their attempts, in the caller's transaction."""
    ids = take(runs.filter(finished_at__isnull=False).values_list("pk", flat=True), limit)
    if ids:
        Attempt.objects.filter(bulk.Among("run_id", ids)).delete()
        Run.objects.filter(bulk.Among("id", ids)).delete()
    return len(ids)
