"""Match each job in a file with its stored job, and find the jobs that it depends on."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from jobs.importers import stored_jobs
from jobs.importers.progress import batches
from jobs.importers.sync.plan import Plan, Step
from jobs.models import Job, JobStatus

TeamLabel = tuple[int, str]  # A team's id, and a key or a ref.


def match_jobs(plan: Plan) -> None:
    """Set `job`, `job_id` and `upstreams` on each step, and `absent` on the plan."""
    members = _members(plan.request.set_name)
    stored = {(job.team_id, job.key): job for job in members if job.key}
    in_file = {name: step for step in plan.steps for name in _team_labels(step)}
    upstreams = {(s.team_id, label) for s in plan.steps for label in s.spec.definition["depends_on"] or ()}
    stored |= _find_jobs((in_file.keys() | upstreams) - stored.keys())

    matched: dict[int, Step] = {}
    for step in plan.steps:
        for job in {stored[name] for name in _team_labels(step) if name in stored}:
            if step.job or job.pk in matched:
                plan.problems.append(step.spec.problem("key", f"Job {job.pk} already has this key or ref."))
            else:
                step.job, matched[job.pk] = job, step
    if unmatched := [step for step in plan.steps if not step.job]:
        candidates = list(chain(members, *map(_members, sorted(plan.request.take_from))))
        _match_by_membership(unmatched, candidates, matched)

    for step in plan.steps:
        step.job_id = step.job.pk if step.job else 0
        for label in step.spec.definition["depends_on"] or ():
            if upstream_step := in_file.get((step.team_id, label)):
                step.upstreams.append(upstream_step)
            elif upstream := stored.get((step.team_id, label)):
                step.upstreams.append(matched.get(upstream.pk, upstream.pk))
            elif label not in plan.request.parsed.invalid_labels:
                message = f"Neither this file nor the team {step.spec.team} has a job with the key {label}."
                plan.problems.append(step.spec.problem("depends_on", message))
    plan.absent = [job for job in members if job.pk not in matched and job.status != JobStatus.CANCELLED]
    if not plan.request.prune:
        _reject_team_changes(plan)


def _team_labels(step: Step) -> list[TeamLabel]:
    return [(step.team_id, label) for label in step.spec.identifiers.values()]


def _members(set_name: str) -> list[Job]:
    jobs = Job.objects.filter(membership__set_name=set_name)
    return list(chain.from_iterable(stored_jobs.load_in_batches(jobs, "membership__job_id")))


def _find_jobs(names: Iterable[TeamLabel]) -> dict[TeamLabel, Job]:
    keys_by_team, refs = defaultdict[int, list[str]](list), list[str]()
    for team_id, label in names:
        (refs if stored_jobs.REF.match(label) else keys_by_team[team_id]).append(label)
    found: dict[TeamLabel, Job] = {}
    for team_id, keys in keys_by_team.items():
        for batch in batches(keys):
            # key__gt="" is the condition of the partial index on keys.
            jobs = stored_jobs.load(Job.objects.filter(team_id=team_id, key__in=batch, key__gt=""))
            found |= {(job.team_id, job.key): job for job in jobs}
    for batch in batches(refs):
        originals = stored_jobs.load(Job.objects.filter(pk__in=[int(ref.split("/")[1]) for ref in batch]))
        found |= {(job.team_id, stored_jobs.ref_of(job)): job for job in originals}
        copies = stored_jobs.load(Job.objects.filter(membership__label__in=batch))
        found |= {(job.team_id, job.membership.label): job for job in copies}
    return found


def _match_by_membership(steps: list[Step], members: list[Job], matched: dict[int, Step]) -> None:
    """Match the set's jobs that have no key, or whose key or name someone changed after the last sync."""
    by_label = {(step.team_id, label): step for step in steps for label in (step.spec.label, step.spec.ref)}
    by_name = {(step.team_id, step.spec.definition["name"]): step for step in steps if not step.spec.ref}
    pairs = [(job, by_label.get((job.team_id, job.membership.label))) for job in members]
    pairs += [(job, by_name.get((job.team_id, job.name))) for job in members if not job.key]
    for job, step in pairs:
        if step and not step.job and job.pk not in matched:
            step.job, matched[job.pk] = job, step


def _reject_team_changes(plan: Plan) -> None:
    """Add a problem for each job that changed team, or a forgotten --team would duplicate every job."""
    absent = {job.membership.label: job for job in plan.absent}
    for step in plan.steps:
        if not step.job and (job := absent.get(step.spec.label)):
            message = (
                f"This set has the job in the team {job.team.name}, not {step.spec.team}. Name that team, "
                "or add --prune to cancel the job there and create a new one."
            )
            plan.problems.append(step.spec.problem("team", message))
