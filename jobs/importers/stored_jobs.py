"""Load stored jobs and describe them as a file would, for export and for comparison with a file.

A file identifies a job by a *label*: its key or, if it has none, a *ref* such as `job/42/1f0c9a7be310`.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import cast

from django.db.models import QuerySet, prefetch_related_objects

from jobs.definitions import Definition, definition_of
from jobs.importers.progress import BATCH_SIZE
from jobs.models import Job, JobSetMember
from jobs.scheduler.job_timing import schedule_of
from jobs.schedules import LATEST
from jobs.schedules.interval import Interval
from runs.db import bulk

REF = re.compile(r"\Ajob/([0-9]{1,18})/[0-9a-f]{12}\Z")


def load(jobs: QuerySet[Job]) -> list[Job]:
    loaded = list(jobs.select_related("membership"))
    prefetch_related_objects([job for job in loaded if job.dependent], "upstream_edges")
    return loaded


def load_in_batches(jobs: QuerySet[Job], id_column: str = "pk") -> Iterator[list[Job]]:
    """Yield the jobs in id order. `id_column` names the job's id in the table whose index should be used."""
    last_id = 0
    while batch := load(jobs.filter(**{f"{id_column}__gt": last_id}).order_by(id_column)[:BATCH_SIZE]):
        yield batch
        last_id = batch[-1].pk


def membership_of(job: Job | None) -> JobSetMember | None:
    return getattr(job, "membership", None)


def definition_with_labels(job: Job, labels: dict[int, str]) -> Definition:
    return definition_of(job) | {"depends_on": sorted(labels[pk] for pk in job.depends_on) or None}


def upstream_labels(jobs: Sequence[Job]) -> dict[int, str]:
    return labels_by_id({pk for job in jobs for pk in job.depends_on})


def labels_by_id(job_ids: Collection[int]) -> dict[int, str]:
    jobs = Job.objects.filter(bulk.IdIn("id", job_ids)).select_related("membership")
    return {job.pk: label_of(job) for job in jobs} if job_ids else {}


def label_of(job: Job) -> str:
    if job.key:
        return job.key
    membership = membership_of(job)
    return membership.label if membership and REF.match(membership.label) else ref_of(job)


def ref_of(job: Job) -> str:
    """Return the job's ref. The hash stops it from matching the job with the same id in another database."""
    return f"job/{job.pk}/{blake2b(b'ref:%d' % job.seed, digest_size=6).hexdigest()}"


def implicit_starts_at(job: Job) -> datetime | None:
    """Return the `starts_at` that reproduces the fire times of an interval that counts from its creation."""
    if not job.every_seconds or job.starts_at:
        return None
    origin = cast(Interval, schedule_of(job)).origin
    return origin if origin <= (job.ends_at or LATEST) else None
