"""Applying a file to its set: prepare without a lock, then check and store in one short transaction."""

from collections.abc import Callable

from django.contrib.auth.models import Group
from django.db import transaction
from django.forms import model_to_dict

from jobs import operations
from jobs.importers.errors import InvalidFile
from jobs.importers.progress import ProgressCallback, chunks, silent
from jobs.importers.specs import ParsedFile
from jobs.importers.sync import memberships
from jobs.importers.sync.plan import Plan, Request, Step
from jobs.importers.sync.validate import Prepared, linked, noting, refuse_cycle, restores_paused, upstream_ids
from jobs.models import Job
from jobs.models.job_set import JobSet, JobSetSource
from jobs.operations import JobBatch
from jobs.operations.locks import atomic, retry_on_race
from runs.access.callers import Caller
from runs.db import bulk

_TRIES_WITHOUT_LOCK = 3


def apply(
    wishes: ParsedFile, request: Request, who: Callable[[], Caller], progress: ProgressCallback = silent
) -> Plan:
    """Make the set agree with the file, and return what was done. Raises Wrong, having stored nothing."""
    if wishes.blank and request.prune and not wishes.problems:
        crontab = request.source == JobSetSource.CRONTAB
        cause, deliberate = ("importing it", "a comment") if crontab else ("--prune", "`jobs: []`")
        raise InvalidFile.at(
            0, f"It is empty, so {cause} would cancel the whole set. For that, write {deliberate}."
        )
    if request.dry_run:
        return Prepared(wishes, request, who(), progress).plan
    plan = _prepare_and_store(wishes, request, who, progress)
    _read_outcomes(plan)
    return plan


@retry_on_race
def _prepare_and_store(
    wishes: ParsedFile, request: Request, who: Callable[[], Caller], progress: ProgressCallback
) -> Plan:
    for _ in range(_TRIES_WITHOUT_LOCK):
        prepared = Prepared(wishes, request, who(), progress)
        with atomic():
            if _store(prepared, request, who, progress):
                return prepared.plan
            transaction.set_rollback(True)
    # Others keep changing these jobs. Here each try keeps its locks, so a job can spoil only one.
    with atomic():
        memberships.lock_set(request)
        while not _store(prepared := Prepared(wishes, request, who(), progress), request, who, progress):
            pass
    return prepared.plan


def _store(
    prepared: Prepared, request: Request, who: Callable[[], Caller], progress: ProgressCallback
) -> bool:
    """Store what was prepared. Returns False if the set, a team or a job to be changed has moved on since."""
    plan, stored_set = prepared.plan, memberships.lock_set(request)
    versions = JobSet.objects.filter(name__in=prepared.sets).values_list("name", "version")
    if any(prepared.sets[name].version != version for name, version in versions):
        return False
    known_teams = {pk for pk in prepared.team_ids.values() if pk > 0}
    if Group.objects.filter(pk__in=known_teams).count() < len(known_teams):
        return False
    caller = who()  # the time is read after the wait for another sync
    with_edges = {step.team_id for step in plan.steps if step.upstreams}
    batch = JobBatch(caller, f"{request.source} --set {request.set_name}", with_edges)
    # Jobs that stay as they are go unlocked, and so go on firing.
    touched = [step.job for step in plan.steps if step.job and _touches(prepared, step)] + prepared.pruned
    if not batch.hold(touched):
        return False
    _make_teams(prepared)
    _store_jobs(prepared, batch, progress)
    _set_pauses(plan, caller)
    for jobs in chunks(prepared.pruned, "Cancelling jobs", progress):
        batch.cancel([job.pk for job in jobs])
    memberships.record(request.set_name, plan.steps, prepared.pruned)
    if request.on_store:
        request.on_store(caller, prepared.job_set, plan)
    if touched or prepared.new_rows or model_to_dict(prepared.job_set) != model_to_dict(stored_set):
        for job_set in prepared.sets.values():
            job_set.version += 1
            job_set.save()
    return True


def _touches(prepared: Prepared, step: Step) -> bool:
    return step in prepared.revisions or step.resume or step.synced_json is not None


def _make_teams(prepared: Prepared) -> None:
    new = {
        pk: Group.objects.get_or_create(name=name)[0].pk for name, pk in prepared.team_ids.items() if pk < 0
    }
    for step in prepared.plan.steps:
        step.team_id = new.get(step.team_id, step.team_id)
    for step, row in prepared.new_rows.items():
        row["team_id"] = step.team_id


def _store_jobs(prepared: Prepared, batch: JobBatch, progress: ProgressCallback) -> None:
    plan = prepared.plan
    for steps in chunks(list(prepared.new_rows), "Creating jobs", progress):
        for step, job_id in zip(steps, batch.insert([prepared.new_rows[s] for s in steps]), strict=True):
            step.job_id = job_id
    for steps in chunks(list(prepared.revisions), "Updating jobs", progress):
        for step in steps:
            with noting(plan, step):
                batch.revise(step.job_id, linked(step), prepared.revisions[step])
        batch.save()  # as it goes, since the database ends a transaction that stays silent
    batch.link({step.job_id: upstream_ids(step) for step in prepared.new_rows if step.upstreams})
    refuse_cycle(plan)  # someone may have added the other half of one since
    if plan.problems:
        raise InvalidFile(*plan.problems)


def _set_pauses(plan: Plan, caller: Caller) -> None:
    for step in plan.steps:
        if step.resume:
            operations.resume(caller, step.job_id)
        elif restores_paused(step):
            operations.pause(caller, step.job_id, reason=step.start.pause_reason)


def _read_outcomes(plan: Plan) -> None:
    for some in chunks(plan.steps):
        steps = {step.job_id: step for step in some}
        jobs = Job.objects.filter(bulk.IdIn("id", steps)).values_list("id", "status", "next_run_at")
        for pk, status, next_run_at in jobs:
            steps[pk].status, steps[pk].next_run_at = status, next_run_at
