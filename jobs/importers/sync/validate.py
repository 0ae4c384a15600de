"""Build a sync's plan, validate it, and compute the rows to store. This takes no lock and writes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from django.contrib.auth.models import Group

from jobs import definitions
from jobs.importers import stored_jobs
from jobs.importers.parsed_file import InvalidFile, ParsedFile
from jobs.importers.progress import with_progress
from jobs.importers.sync.match import match_jobs
from jobs.importers.sync.plan import Plan, PlanAction, PlanItem, SyncRequest
from jobs.importers.sync.planner import Planner
from jobs.importers.sync.run_at_history import RunAtHistory
from jobs.models import Dependency, JobSet, JobStatus
from jobs.operations import dependencies, status_changes
from jobs.operations.edit_plans import plan_edit
from jobs.operations.import_batch import initial_row
from jobs.scheduler.job_timing import jitter_of
from runs.access.callers import DEFAULT_TEAM, Caller
from runs.db import bulk
from runs.errors import Refused


def validated_plan(request: SyncRequest) -> Plan:
    """Return a plan that is ready to store, or raise InvalidFile with every problem of the file."""
    parsed, caller = request.parsed, request.get_caller()
    sets = _read_sets(request)  # This comes first, so that the versions cover all later reads.
    team_ids = _team_ids(parsed)
    items = [PlanItem(spec, team_ids[spec.team]) for spec in parsed.specs]
    plan = Plan(request, caller.now, sets, team_ids, items)
    history = RunAtHistory(plan.job_set, caller.now)
    match_jobs(plan)
    Planner(plan, history).decide_items()
    if not parsed.problems:  # Otherwise a job may look absent only because it could not be read.
        plan.pruned = plan.absent if request.prune else []
        _take_over_set(plan)

    for number, item in enumerate(plan.items, 1):
        if item.action == PlanAction.CREATE:
            item.job_id = -number
    for item in with_progress(plan.items, "Checking jobs", request.progress):
        with collecting_problems(plan, item):
            _validate_item(plan, item, caller)
    check_for_cycle(plan)
    if problems := parsed.problems + plan.problems:
        raise InvalidFile(*problems)

    history.record(parsed.specs, prune=request.prune)
    new_teams = (name for name, pk in team_ids.items() if pk < 0 and name != DEFAULT_TEAM)
    plan.warnings += [f"The team {name} is new, and has no members yet." for name in new_teams]
    plan.warnings += _pruned_upstream_warnings(plan)
    return plan


@contextmanager
def collecting_problems(plan: Plan, item: PlanItem) -> Iterator[None]:
    """Add an error that the block raises to the plan's problems, so that other items are still checked."""
    try:
        with definitions.schedule_errors():
            yield
    except Refused as error:
        plan.problems += item.spec.problems(error)


def check_for_cycle(plan: Plan) -> None:
    items = _items_setting_upstreams(plan)
    if cycle := dependencies.find_cycle({pk: item.upstream_ids() for pk, item in items.items()}):
        shown = cycle[:20]  # A cycle may have thousands of jobs.
        labels = _labels(plan, shown)
        item = next(items[pk] for pk in items if pk in cycle)
        path = " after ".join(labels[pk] for pk in shown)
        plan.problems.append(item.spec.problem("depends_on", f"That would make a cycle: {path}."))


def _team_ids(parsed: ParsedFile) -> dict[str, int]:
    """Return the id of each team in the file. A team that does not exist yet gets a negative one."""
    first_specs = {spec.team: spec for spec in reversed(parsed.specs)}
    ids = {}
    for number, (name, spec) in enumerate(sorted(first_specs.items()), 1):
        ids[name] = Group.objects.filter(name=name).values_list("pk", flat=True).first() or -number
        if ids[name] < 0 and not name.isprintable():
            raise InvalidFile(spec.problem("team", "Use printable characters."), *parsed.problems)
    return ids


def _validate_item(plan: Plan, item: PlanItem, caller: Caller) -> None:
    """Compute the item's row or edit, and the status and next run that its job will have."""
    if item.action == PlanAction.CREATE:
        row = plan.new_rows[item] = initial_row(caller, item.team_id, item.definition, item.initial_status)
        item.status, item.next_run_at = row["status"], row["next_run_at"]
    elif job := item.job:
        edits_job = item.action in (PlanAction.UPDATE, PlanAction.RESTORE)
        if edits_job and (planned := plan_edit(caller, job, item.definition_with_ids())):
            plan.edits[item], job = planned, planned.job
        if item.resume:
            job = copy(job)
            status_changes.set_active(job, caller.now, after=caller.now - jitter_of(job))
        item.status, item.next_run_at = job.status, job.next_run_at
        if item.restores_paused and job.status == JobStatus.ACTIVE:
            item.status, item.next_run_at = JobStatus.PAUSED, None


def _items_setting_upstreams(plan: Plan) -> dict[int, PlanItem]:
    """Return the items that set or clear a job's upstream jobs, by job id."""
    writing = (item for item in plan.items if item.action not in (PlanAction.UNCHANGED, PlanAction.SKIP))
    return {item.job_id: item for item in writing if item.upstreams or (item.job and item.job.dependent)}


def _labels(plan: Plan, job_ids: list[int]) -> dict[int, str]:
    return stored_jobs.labels_by_id(job_ids) | {item.job_id: item.spec.label for item in plan.items}


def _pruned_upstream_warnings(plan: Plan) -> list[str]:
    if not plan.pruned:
        return []
    pruned_ids, items = {job.pk for job in plan.pruned}, _items_setting_upstreams(plan)
    edges = Dependency.objects.filter(bulk.IdIn("upstream_id", pruned_ids))
    stored = edges.exclude(downstream__status=JobStatus.CANCELLED).values_list("downstream_id", "upstream_id")
    pairs = sorted((down, up) for down, up in stored if down not in pruned_ids and down not in items)
    live = (item for item in items.values() if item.status != JobStatus.CANCELLED)
    pairs += [(item.job_id, up) for item in live for up in item.upstream_ids() if up in pruned_ids]
    labels = _labels(plan, [pk for pair in pairs for pk in pair])
    return [f"{labels[down]} depends on {labels[up]}, which is cancelled." for down, up in pairs]


def _read_sets(request: SyncRequest) -> dict[str, JobSet]:
    sets = {request.set_name: JobSet(name=request.set_name, source=request.source)}
    sets |= JobSet.objects.in_bulk([request.set_name, *request.take_from])
    if missing := set(request.take_from) - sets.keys():
        raise InvalidFile.at(0, f"There is no set {min(missing)}.", "--take-from")
    return sets


def _take_over_set(plan: Plan) -> None:
    """Take a set over from the other import command, if the file has some of its jobs, as an export does."""
    job_set = plan.job_set
    if job_set.source == plan.request.source:
        return
    memberships = (stored_jobs.membership_of(item.job) for item in plan.items)
    if any(membership and membership.set_name == job_set.name for membership in memberships):
        plan.warnings.append(f"The set was managed by {job_set.source} until now. Keep only one file for it.")
    elif plan.absent:
        message = f"The set {job_set.name} is managed by {job_set.source}. Give this file a set of its own."
        raise InvalidFile.at(0, message, "--set")
    job_set.source = plan.request.source
