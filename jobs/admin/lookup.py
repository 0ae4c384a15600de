"""Finding jobs on a user's behalf."""

from collections.abc import Collection
from datetime import UTC, tzinfo
from typing import Any

from django.urls import reverse

from jobs import schedules
from jobs.models import Job
from runs.access import visible
from runs.admin.job_links import JobLink


def find_job(user: Any, job_id: int) -> Job:
    return visible(Job.objects.select_related("team"), user).get(pk=job_id)


def links_to_jobs(user: Any, job_ids: Collection[int]) -> dict[int, JobLink]:
    if not user.has_perm("tickbook_jobs.view_job"):
        return {}
    jobs = visible(Job.objects.filter(pk__in=job_ids), user).only("name", "timezone")
    may_run = user.has_perm("tickbook_jobs.change_job")
    return {
        job.pk: JobLink(
            job.name,
            reverse("admin:tickbook_jobs_job_page", args=[job.pk]),
            zone_of(job),
            reverse("admin:tickbook_jobs_job_run", args=[job.pk]) if may_run else "",
        )
        for job in jobs
    }


def zone_of(job: Job) -> tzinfo:
    """A job whose zone has left the zone database must still be shown, so that it can be mended."""
    try:
        return schedules.zone(job.timezone)
    except schedules.ScheduleError:
        return UTC
