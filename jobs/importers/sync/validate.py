"""Working out all that a file would do to its set. This takes no lock and writes nothing.

A dry run ends here. For a real one, `applying` checks that the result still holds, and stores it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from django.contrib.auth.models import Group

from jobs import definitions
from jobs.importers import stored_jobs
from jobs.importers.errors import InvalidFile
from jobs.importers.progress import ProgressCallback, each
from jobs.importers.specs import ParsedFile
from jobs.importers.sync import match, memberships
from jobs.importers.sync.plan import Plan, Request, Step, Verb
from jobs.importers.sync.planner import Planner
from jobs.importers.sync.run_at_history import OneTimes
from jobs.models import Dependency, Job, JobStatus
from jobs.operations import dependencies, status
from jobs.operations.batches import initial_row
from jobs.operations.revisions import Revision, plan_revision
from jobs.scheduler.timetable import jitter_of
from runs.access.callers import DEFAULT_TEAM, Caller
from runs.db import bulk
from runs.errors import Refused

_MOST_IN_A_CYCLE = 20


class Prepared:
    """A plan with the rows to write. Teams and jobs that do not exist yet have negative ids in it.

    Making one raises Wrong, with each problem of the file.
    """

    def __init__(
        self, wishes: ParsedFile, request: Request, caller: Caller, progress: ProgressCallback
    ) -> None:
        self.sets = memberships.read_sets(request)  # first, so that their versions cover all later reads
        self.job_set = self.sets[request.set_name]
        self.team_ids = _team_ids(wishes)
        self.plan = plan = match.match(wishes, request, self.team_ids, caller.now)
        one_times = OneTimes(self.job_set, caller.now)
        Planner(wishes, request, one_times, caller.now).decide(plan, progress)
        self.pruned = plan.absent if request.prune and not wishes.problems else []
        if not wishes.problems:  # or the jobs that it shares with the set may be the ones that were misread
            memberships.take_over(self.job_set, request, plan)
        self.new_rows: dict[Step, dict[str, Any]] = {}
        self.revisions: dict[Step, Revision] = {}
        self._work_out(caller, progress)
        refuse_cycle(plan)
        if problems := wishes.problems + plan.problems:
            raise InvalidFile(*problems)
        one_times.remember(wishes.jobs, pruned=request.prune)
        new_teams = (name for name, pk in self.team_ids.items() if pk < 0 and name != DEFAULT_TEAM)
        plan.warnings += [f"The team {name} is new, and has no members yet." for name in new_teams]
        plan.warnings += _stranded(plan, self.pruned)

    def _work_out(self, caller: Caller, progress: ProgressCallback) -> None:
        for number, step in enumerate(self.plan.steps, 1):
            if step.verb == Verb.CREATE:
                step.job_id = -number
        for step in each(self.plan.steps, "Checking jobs", progress):
            with noting(self.plan, step):
                if step.job:
                    self._work_out_stored(step, step.job, caller)
                elif step.verb == Verb.CREATE:
                    row = self.new_rows[step] = initial_row(caller, step.team_id, step.definition, step.start)
                    step.status, step.next_run_at = row["status"], row["next_run_at"]

    def _work_out_stored(self, step: Step, job: Job, caller: Caller) -> None:
        if step.verb in (Verb.UPDATE, Verb.RESTORE) and (
            revision := plan_revision(caller, job, linked(step))
        ):
            self.revisions[step], job = revision, revision.job
        if step.resume:
            status.set_active(job := copy(job), caller.now, after=caller.now - jitter_of(job))
        step.status, step.next_run_at = job.status, job.next_run_at
        if restores_paused(step) and job.status == JobStatus.ACTIVE:
            step.status, step.next_run_at = JobStatus.PAUSED, None


def restores_paused(step: Step) -> bool:
    return step.verb == Verb.RESTORE and step.start.status == JobStatus.PAUSED


def linked(step: Step) -> definitions.Definition:
    """Return the step's definition with its upstream jobs by id."""
    return step.definition | {"depends_on": upstream_ids(step) or None}


def upstream_ids(step: Step) -> list[int]:
    """Return the ids of the step's upstream jobs, without those that were refused."""
    return sorted({up if isinstance(up, int) else up.job_id for up in step.upstreams} - {0})


@contextmanager
def noting(plan: Plan, step: Step) -> Iterator[None]:
    """Add a refusal to the plan's problems, and go on."""
    try:
        with definitions.schedule_errors():
            yield
    except Refused as error:
        plan.problems += step.wish.problems(error)


def refuse_cycle(plan: Plan) -> None:
    """Add a problem to the plan if its dependencies would close a cycle."""
    steps = _relinked(plan)
    if cycle := dependencies.find_cycle({pk: upstream_ids(step) for pk, step in steps.items()}):
        shown = cycle[:_MOST_IN_A_CYCLE]
        labels = _labels(plan, shown)
        step = next(steps[pk] for pk in steps if pk in cycle)
        told = " after ".join(labels[pk] for pk in shown)
        plan.problems.append(step.wish.problem("depends_on", f"That would make a cycle: {told}."))


def _relinked(plan: Plan) -> dict[int, Step]:
    """Return the steps that set a job's upstream jobs, by the job's id."""
    stored = (step for step in plan.steps if step.verb in (Verb.CREATE, Verb.UPDATE, Verb.RESTORE))
    return {step.job_id: step for step in stored if step.upstreams or (step.job and step.job.dependent)}


def _labels(plan: Plan, job_ids: list[int]) -> dict[int, str]:
    return stored_jobs.labels_of(job_ids) | {step.job_id: step.wish.label for step in plan.steps}


def _team_ids(wishes: ParsedFile) -> dict[str, int]:
    first_wishes = {wish.team: wish for wish in reversed(wishes.jobs)}
    ids = {}
    for number, (name, wish) in enumerate(sorted(first_wishes.items()), 1):
        ids[name] = Group.objects.filter(name=name).values_list("pk", flat=True).first() or -number
        if ids[name] < 0 and not name.isprintable():
            raise InvalidFile(wish.problem("team", "Use printable characters."), *wishes.problems)
    return ids


def _stranded(plan: Plan, pruned: list[Job]) -> list[str]:
    """Return a warning for each job that will depend on one of those that are cancelled."""
    if not pruned:
        return []
    gone, steps = {job.pk for job in pruned}, _relinked(plan)
    edges = Dependency.objects.filter(bulk.IdIn("upstream_id", gone))
    stored = edges.exclude(downstream__status=JobStatus.CANCELLED).values_list("downstream_id", "upstream_id")
    pairs = sorted((down, up) for down, up in stored if down not in gone and down not in steps)
    live = (step for step in steps.values() if step.status != JobStatus.CANCELLED)
    pairs += [(step.job_id, up) for step in live for up in upstream_ids(step) if up in gone]
    labels = _labels(plan, [pk for pair in pairs for pk in pair])
    return [f"{labels[down]} depends on {labels[up]}, which is cancelled." for down, up in pairs]
