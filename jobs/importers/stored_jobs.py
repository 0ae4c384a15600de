"""A job as a file has it: for export, and for comparing what is stored with what is wished."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import Any, cast

from django.db.models import QuerySet, prefetch_related_objects

from jobs.definitions import FIELDS, Definition, DefinitionSerializer, definition_of
from jobs.models import Job, JobSetMember
from jobs.scheduler.timetable import schedule_of
from jobs.schedules import LATEST
from jobs.schedules.interval import Interval
from runs.db import bulk
from runs.formats.timestamps import rfc3339
from runs.formats.validation import int_if_whole

REF = re.compile(r"\Ajob/([0-9]{1,18})/[0-9a-f]{12}\Z")
DEFAULTS = {name: field.default for name, field in DefinitionSerializer().fields.items()}


def written(definition: Definition) -> dict[str, Any]:
    """The fields that do not have their defaults, as JSON values."""
    fields = {name: value for name in FIELDS if (value := definition[name]) != DEFAULTS[name]}
    for name, value in fields.items():
        if isinstance(value, datetime):
            fields[name] = rfc3339(value)
        elif isinstance(value, float):
            fields[name] = int_if_whole(value)
    return fields


def labelled(job: Job, labels: dict[int, str]) -> Definition:
    """The job's definition, with its upstream jobs by label."""
    definition = definition_of(job)
    return definition | {"depends_on": sorted(labels[pk] for pk in job.depends_on) or None}


def load(jobs: QuerySet[Job]) -> list[Job]:
    """The jobs with their memberships and edges."""
    loaded = list(jobs.select_related("membership"))
    prefetch_related_objects([job for job in loaded if job.dependent], "upstream_edges")
    return loaded


def upstream_labels(jobs: Sequence[Job]) -> dict[int, str]:
    return labels_of({pk for job in jobs for pk in job.depends_on})


def labels_of(job_ids: Collection[int]) -> dict[int, str]:
    jobs = Job.objects.filter(bulk.IdIn("id", job_ids)).select_related("membership")
    return {job.pk: label_of(job) for job in jobs} if job_ids else {}


def membership_of(job: Job) -> JobSetMember | None:
    return getattr(job, "membership", None)


def label_of(job: Job) -> str:
    if job.key:
        return job.key
    membership = membership_of(job)
    return membership.label if membership and REF.match(membership.label) else own_ref(job)


def own_ref(job: Job) -> str:
    """Names a job that has no key. With an id alone, it would be taken for another in another database."""
    return f"job/{job.pk}/{blake2b(b'ref:%d' % job.seed, digest_size=6).hexdigest()}"


def grid_start(job: Job) -> datetime | None:
    """The `starts_at` that gives another job the grid that this interval got from its creation."""
    if not job.every_seconds or job.starts_at:
        return None
    origin = cast(Interval, schedule_of(job)).origin
    return origin if origin <= (job.ends_at or LATEST) else None
