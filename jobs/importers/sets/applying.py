"""Applying a file to its set, in one transaction. A dry run does all of it, and rolls back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.contrib.auth.models import Group
from django.db import transaction

from jobs import operations
from jobs.importers import written
from jobs.importers.problems import Problem, Wrong
from jobs.importers.progress import Progress, chunks, silent
from jobs.importers.sets import matching, memberships
from jobs.importers.sets.one_times import OneTimes
from jobs.importers.sets.plan import Plan, Request, Step, Verb
from jobs.importers.sets.planning import Planner
from jobs.importers.wishes import Wishes
from jobs.models import Dependency, Job, JobStatus
from jobs.models.membership import Source
from jobs.operations import Batch
from jobs.operations.locking import again_if_raced, atomic
from runs import bulk
from runs.access import DEFAULT_TEAM, Caller
from runs.errors import Refused


@again_if_raced
def apply(wishes: Wishes, request: Request, who: Callable[[], Caller], progress: Progress = silent) -> Plan:
    """Raises Wrong, with each problem of the file and nothing stored."""
    if wishes.blank and request.prune and not wishes.problems:
        deliberate = "a comment" if request.source == Source.CRONTAB else "`jobs: []`"
        raise Wrong.at(
            0, f"It is empty, so --prune would cancel the whole set. For that, write {deliberate}."
        )
    with atomic():
        job_set = memberships.lock_set(request)
        caller = who()  # the time is read after the wait for another sync
        teams, new_teams = _teams(wishes)
        linked = {teams[wish.team] for wish in wishes.jobs if wish.definition["depends_on"]}
        batch = Batch(caller, f"{request.source} --set {request.set_name}", linked)
        one_times = OneTimes(job_set, caller.now)
        # Jobs that stay as they are go unlocked, and so go on firing. If one that is to change has changed
        # since it was read, the plan is made again; it cannot change once more, being locked by then.
        while True:
            plan = matching.match(wishes, request, teams, caller.now)
            Planner(wishes, request, one_times, caller.now).decide(plan, progress)
            pruned = plan.absent if request.prune and not wishes.problems else []
            if batch.hold([step.job for step in plan.steps if step.job and _touches(step)] + pruned):
                break
        if not wishes.problems:  # or the jobs that it shares with the set may be the ones that were misread
            memberships.take_over(job_set, request, plan)
        _store(plan, batch, progress)
        if problems := wishes.problems + plan.problems:
            raise Wrong(*problems)
        _set_pauses(plan, caller)
        for jobs in chunks(pruned, "Cancelling jobs", progress):
            batch.cancel([job.pk for job in jobs])
        memberships.record(request.set_name, plan.steps, pruned)
        one_times.remember(wishes.jobs, pruned=request.prune)
        plan.warnings += [f"The team {name} is new, and has no members yet." for name in new_teams]
        plan.warnings += _stranded(pruned)
        _read_outcomes(plan)
        transaction.set_rollback(request.dry_run)
    return plan


def _teams(wishes: Wishes) -> tuple[dict[str, int], list[str]]:
    """The id of each team that the file names, and the names of those that had to be made."""
    ids, new = {}, []
    for name, wish in sorted({wish.team: wish for wish in reversed(wishes.jobs)}.items()):
        team, made = Group.objects.get_or_create(name=name)
        if made and not name.isprintable():
            raise Wrong(wish.problem("team", "Use printable characters."), *wishes.problems)
        ids[name] = team.pk
        new += [name] if made and name != DEFAULT_TEAM else []
    return ids, new


def _touches(step: Step) -> bool:
    return step.verb in (Verb.UPDATE, Verb.RESTORE) or step.resume or step.synced_json is not None


def _store(plan: Plan, batch: Batch, progress: Progress) -> None:
    new = [step for step in plan.steps if step.verb == Verb.CREATE]
    for steps in chunks(new, "Creating jobs", progress):
        added = []
        for step in steps:
            with _noting(plan, step):
                batch.add(step.team_id, step.definition, step.start)
                added.append(step)
        for step, job_id in zip(added, batch.insert(), strict=True):
            step.job_id = job_id
    changed = [step for step in plan.steps if step.verb in (Verb.UPDATE, Verb.RESTORE)]
    for steps in chunks(changed, "Updating jobs", progress):
        for step in steps:
            with _noting(plan, step):
                batch.revise(step.job_id, step.definition | {"depends_on": _upstream_ids(step)})
        batch.save()  # as it goes, since the database ends a transaction that stays silent
    batch.link({step.job_id: _upstream_ids(step) for step in new if step.job_id and step.upstreams})
    if cycle := batch.cycle():
        plan.problems.append(_about_cycle(plan, cycle))


def _upstream_ids(step: Step) -> set[int]:
    """Without those that were refused."""
    return {up if isinstance(up, int) else up.job_id for up in step.upstreams} - {0}


@contextmanager
def _noting(plan: Plan, step: Step) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        plan.problems += step.wish.problems(error)


def _about_cycle(plan: Plan, cycle: list[int]) -> Problem:
    members, labels = set(cycle), written.labels_of(cycle[:20])
    step = next(step for step in plan.steps if step.job_id in members)
    told = " after ".join(labels[pk] for pk in cycle[:20])
    return step.wish.problem("depends_on", f"That would make a cycle: {told}.")


def _set_pauses(plan: Plan, caller: Caller) -> None:
    for step in plan.steps:
        if step.resume:
            operations.resume(caller, step.job_id)
        elif step.verb == Verb.RESTORE and step.start.status == JobStatus.PAUSED:
            operations.pause(caller, step.job_id, reason=step.start.pause_reason)


def _read_outcomes(plan: Plan) -> None:
    for some in chunks(plan.steps):
        steps = {step.job_id: step for step in some}
        jobs = Job.objects.filter(bulk.Among("id", steps)).values_list("id", "status", "next_run_at")
        for pk, status, next_run_at in jobs:
            steps[pk].status, steps[pk].next_run_at = status, next_run_at


def _stranded(pruned: list[Job]) -> list[str]:
    edges = Dependency.objects.filter(bulk.Among("upstream_id", [job.pk for job in pruned]))
    live = edges.exclude(downstream__status=JobStatus.CANCELLED).order_by("downstream_id")
    pairs = list(live.values_list("downstream_id", "upstream_id"))
    labels = written.labels_of({pk for pair in pairs for pk in pair})
    return [f"{labels[down]} depends on {labels[up]}, which --prune cancels." for down, up in pairs]
