"""Read, lock and write a set's own rows: its JobSet, and a JobSetMember for each of its jobs."""

from collections import defaultdict

from jobs.importers.errors import InvalidFile
from jobs.importers.progress import batches
from jobs.importers.stored_jobs import membership_of
from jobs.importers.sync.plan import Plan, SyncRequest
from jobs.models import JobSetMember, JobStatus
from jobs.models.job_set import JobSet
from runs.db import bulk
from runs.db.transactions import lock


def read_sets(request: SyncRequest) -> dict[str, JobSet]:
    """Return the set, unsaved if it is new, and the sets that it takes jobs from. This takes no lock."""
    sets = {request.set_name: JobSet(name=request.set_name, source=request.source)}
    sets |= JobSet.objects.in_bulk([request.set_name, *request.take_from])
    if missing := set(request.take_from) - sets.keys():
        raise InvalidFile.at(0, f"There is no set {min(missing)}.", "--take-from")
    return sets


def lock_sets(request: SyncRequest) -> dict[str, JobSet]:
    """Lock and return the same sets, creating a new one first. This waits for any other sync of them."""
    JobSet.objects.get_or_create(name=request.set_name, defaults={"source": request.source})
    sets = lock(JobSet.objects.filter(name__in=[request.set_name, *request.take_from]))
    return {job_set.name: job_set for job_set in sets}


def claim_set(plan: Plan) -> None:
    """Take a set over from the other import command, if the file has some of its jobs, as an export does."""
    job_set = plan.job_set
    if job_set.source == plan.request.source:
        return
    memberships = (membership_of(step.job) for step in plan.steps)
    if any(membership and membership.set_name == job_set.name for membership in memberships):
        plan.warnings.append(f"The set was managed by {job_set.source} until now. Keep only one file for it.")
    elif plan.absent:
        message = f"The set {job_set.name} is managed by {job_set.source}. Give this file a set of its own."
        raise InvalidFile.at(0, message, "--set")
    job_set.source = plan.request.source


def save(plan: Plan) -> None:
    """Write the memberships that changed, and mark those of the pruned jobs."""
    for batch in batches([step for step in plan.steps if step.synced_json is not None]):
        # Only rows that the plan saw are deleted. If another set adopted a job since, the insert fails.
        previous = {step.job_id: row for step in batch if (row := membership_of(step.job))}
        bulk.delete(JobSetMember, "job_id", previous)
        rows = []
        for step in batch:
            old = previous.get(step.job_id)
            rows.append(
                {
                    "job_id": step.job_id,
                    "set_name": plan.request.set_name,
                    "label": step.spec.label,
                    "synced_json": step.synced_json,
                    "pruned_version": old.pruned_version if old else None,
                    "pruned_while_paused": old.pruned_while_paused if old else False,
                }
            )
        bulk.insert(JobSetMember, rows)
    pruned_ids = defaultdict[tuple[int, bool], list[int]](list)
    for job in plan.pruned:
        pruned_ids[job.version, job.status == JobStatus.PAUSED].append(job.pk)
    for (version, paused), job_ids in pruned_ids.items():
        pruned = JobSetMember.objects.filter(bulk.IdIn("job_id", job_ids))
        pruned.update(pruned_version=version, pruned_while_paused=paused)
