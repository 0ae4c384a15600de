"""Match each job in a file with its stored job, and find the jobs that it depends on."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from jobs.importers import stored_jobs
from jobs.importers.progress import batches
from jobs.importers.sync.plan import Plan, PlanItem
from jobs.models import Job, JobStatus

TeamLabel = tuple[int, str]  # A team's id, and a key or a ref.


def match_jobs(plan: Plan) -> None:
    """Set `job`, `job_id` and `upstreams` on each item, and `absent` on the plan."""
    members = _members(plan.request.set_name)
    stored = {(job.team_id, job.key): job for job in members if job.key}
    in_file = {name: item for item in plan.items for name in _team_labels(item)}
    upstreams = {(i.team_id, label) for i in plan.items for label in i.spec.definition["depends_on"] or ()}
    stored |= _find_jobs((in_file.keys() | upstreams) - stored.keys())

    matched: dict[int, PlanItem] = {}
    for item in plan.items:
        for job in {stored[name] for name in _team_labels(item) if name in stored}:
            if item.job or job.pk in matched:
                plan.problems.append(item.spec.problem("key", f"Job {job.pk} already has this key or ref."))
            else:
                item.job, matched[job.pk] = job, item
    if unmatched := [item for item in plan.items if not item.job]:
        candidates = list(chain(members, *map(_members, sorted(plan.request.take_from))))
        _match_by_membership(unmatched, candidates, matched)

    for item in plan.items:
        item.job_id = item.job.pk if item.job else 0
        for label in item.spec.definition["depends_on"] or ():
            if upstream_item := in_file.get((item.team_id, label)):
                item.upstreams.append(upstream_item)
            elif upstream := stored.get((item.team_id, label)):
                item.upstreams.append(matched.get(upstream.pk, upstream.pk))
            elif label not in plan.request.parsed.invalid_labels:
                message = f"Neither this file nor the team {item.spec.team} has a job with the key {label}."
                plan.problems.append(item.spec.problem("depends_on", message))
    plan.absent = [job for job in members if job.pk not in matched and job.status != JobStatus.CANCELLED]
    if not plan.request.prune:
        _reject_team_changes(plan)


def _team_labels(item: PlanItem) -> list[TeamLabel]:
    return [(item.team_id, label) for label in item.spec.identifiers.values()]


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


def _match_by_membership(items: list[PlanItem], members: list[Job], matched: dict[int, PlanItem]) -> None:
    """Match the set's jobs that have no key, or whose key or name someone changed after the last sync."""
    by_label = {(item.team_id, label): item for item in items for label in (item.spec.label, item.spec.ref)}
    by_name = {(item.team_id, item.spec.definition["name"]): item for item in items if not item.spec.ref}
    pairs = [(job, by_label.get((job.team_id, job.membership.label))) for job in members]
    pairs += [(job, by_name.get((job.team_id, job.name))) for job in members if not job.key]
    for job, item in pairs:
        if item and not item.job and job.pk not in matched:
            item.job, matched[job.pk] = job, item


def _reject_team_changes(plan: Plan) -> None:
    """Add a problem for each job that changed team, or a forgotten --team would duplicate every job."""
    absent = {job.membership.label: job for job in plan.absent}
    for item in plan.items:
        if not item.job and (job := absent.get(item.spec.label)):
            message = (
                f"This set has the job in the team {job.team.name}, not {item.spec.team}. Name that team, "
                "or add --prune to cancel the job there and create a new one."
            )
            plan.problems.append(item.spec.problem("team", message))
