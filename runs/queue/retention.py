"""Removing history. The caller holds the locks of the runs that it names."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import QuerySet

from runs.db import bulk
from runs.models import Attempt, Run


def expired(cutoff: datetime) -> QuerySet[Run]:
    return Run.objects.filter(finished_at__lt=cutoff, kept=False).order_by("finished_at")


def delete(run_ids: Collection[int]) -> None:
    bulk.delete(Attempt, "run_id", run_ids)
    bulk.delete(Run, "id", run_ids)


def keep(run_ids: Collection[int]) -> None:
    """Take expired runs out of `expired`, so that a step never has to look past them."""
    bulk.update(Run, [{"id": run_id, "kept": True} for run_id in run_ids])
