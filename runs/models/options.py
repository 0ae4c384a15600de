import json
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from django.db import models

from runs.conf import conf
from runs.models.states import Kind, Overlap
from runs.targets import with_defaults

READABLE_RANGE = (datetime(1900, 1, 1, tzinfo=UTC), datetime(4000, 1, 1, tzinfo=UTC))


class RunOptions(NamedTuple):
    """What to execute, and on what terms. A job holds these, and each of its runs a copy."""

    queue: str
    priority: int
    kind: str
    target_json: str
    timeout_seconds: float | None
    max_attempts: int
    backoff_seconds: float
    backoff_max_seconds: float
    misfire_grace_seconds: int
    overlap: str
    watched: bool
    stop_grace_seconds: float


class RunOptionsModel(models.Model):
    queue = models.CharField(max_length=100, default="default")
    priority = models.IntegerField(default=0)
    kind = models.CharField(max_length=16, choices=Kind)
    # Text, because jsonb reorders a body's keys, and firing copies the target without parsing it.
    target_json = models.TextField()
    timeout_seconds = models.FloatField(null=True, default=3600)
    stop_grace_seconds = models.FloatField(default=10, db_default=10)
    max_attempts = models.IntegerField(default=3)
    backoff_seconds = models.FloatField(default=10)
    backoff_max_seconds = models.FloatField(default=3600)
    misfire_grace_seconds = models.IntegerField(default=60)
    overlap = models.CharField(max_length=16, choices=Overlap, default=Overlap.ALLOW)
    # Whether the end of a run leaves a Notice.
    watched = models.BooleanField(default=False)

    class Meta:
        abstract = True

    @property
    def target(self) -> dict[str, Any] | None:
        """None for a fire time that was skipped from the start."""
        return with_defaults(json.loads(self.target_json)) if self.target_json else None


def grace_period(misfire_grace_seconds: int) -> timedelta:
    """How long after it is due a run may still begin on time. No run begins in no time, hence the floor."""
    return _duration((misfire_grace_seconds or 1) + conf.tick_seconds)


@lru_cache(maxsize=1024)
def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=seconds)


def in_readable_range(*fields: str) -> models.Q:
    """A database stores dates that Python cannot read back, and one such row would break every scan."""
    return models.Q(*((f"{field}__range", READABLE_RANGE) for field in fields))
