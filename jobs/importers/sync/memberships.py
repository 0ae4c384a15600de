"""What a set remembers of its jobs."""

from collections.abc import Sequence

from jobs.importers.errors import InvalidFile
from jobs.importers.progress import chunks
from jobs.importers.stored_jobs import membership_of
from jobs.importers.sync.plan import Plan, Request, Step
from jobs.models import Job, JobSetMember, JobStatus
from jobs.models.job_set import JobSet
from runs.db import bulk
from runs.db.transactions import lock


def lock_set(request: Request) -> JobSet:
    """Wait for whoever is applying a file to this set, or to one that gives up jobs to it."""
    JobSet.objects.get_or_create(name=request.set_name, defaults={"source": request.source})
    names = [request.set_name, *request.take_from]
    sets: dict[str, JobSet] = {found.name: found for found in lock(JobSet.objects.filter(name__in=names))}
    for name in sorted(set(names) - sets.keys()):
        raise InvalidFile.at(0, f"There is no set {name}.", "--take-from")
    return sets[request.set_name]


def read_sets(request: Request) -> dict[str, JobSet]:
    """Return the set, unsaved if it is new, and those that give up jobs to it. Takes no lock."""
    sets = {request.set_name: JobSet(name=request.set_name, source=request.source)}
    sets |= JobSet.objects.in_bulk([request.set_name, *request.take_from])
    for name in sorted(set(request.take_from) - sets.keys()):
        raise InvalidFile.at(0, f"There is no set {name}.", "--take-from")
    return sets


def take_over(job_set: JobSet, request: Request, plan: Plan) -> None:
    """The other command's set is for a file that has some of its jobs, as an export of a crontab does."""
    if job_set.source == request.source:
        return
    rows = (membership_of(step.job) for step in plan.steps if step.job)
    if any(row and row.set_name == job_set.name for row in rows):
        plan.warnings.append(f"The set was kept by {job_set.source} until now. Keep only one file for it.")
    elif plan.absent:
        message = f"The set {job_set.name} is kept by {job_set.source}. Give this file a set of its own."
        raise InvalidFile.at(0, message, "--set")
    job_set.source = request.source


def record(set_name: str, steps: Sequence[Step], pruned: Sequence[Job]) -> None:
    for some in chunks([step for step in steps if step.synced_json is not None]):
        # Only rows that were seen go. If another set has adopted a job since, the insert fails on its row.
        earlier = {step.job_id: row for step in some if step.job and (row := membership_of(step.job))}
        bulk.delete(JobSetMember, "job_id", earlier)
        rows = []
        for step in some:
            row = earlier.get(step.job_id)
            rows.append(
                {
                    "job_id": step.job_id,
                    "set_name": set_name,
                    "label": step.wish.label,
                    "synced_json": step.synced_json,
                    "pruned_version": row.pruned_version if row else None,
                    "pruned_while_paused": row.pruned_while_paused if row else False,
                }
            )
        bulk.insert(JobSetMember, rows)
    alike: dict[tuple[int, bool], list[int]] = {}
    for job in pruned:
        alike.setdefault((job.version, job.status == JobStatus.PAUSED), []).append(job.pk)
    for (version, paused), job_ids in alike.items():
        found = JobSetMember.objects.filter(bulk.IdIn("job_id", job_ids))
        found.update(pruned_version=version, pruned_while_paused=paused)
