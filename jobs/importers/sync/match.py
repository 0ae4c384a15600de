"""Which stored job each of a file's jobs is, and which jobs it depends on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from jobs.importers import stored_jobs
from jobs.importers.progress import CHUNK, chunks
from jobs.importers.specs import ParsedFile
from jobs.importers.stored_jobs import REF, membership_of
from jobs.importers.sync.plan import Plan, Request, Step
from jobs.models import Job, JobStatus

Name = tuple[int, str]  # a team's id, and a key or a ref


def match(wishes: ParsedFile, request: Request, team_ids: Mapping[str, int], now: datetime) -> Plan:
    plan = Plan(now, [Step(wish, team_ids[wish.team]) for wish in wishes.jobs])
    members = list(_members(request.set_name))
    known = {(job.team_id, job.key): job for job in members if job.key}
    in_file = {name: step for step in plan.steps for name in _names(step)}
    upstreams = {(s.team_id, label) for s in plan.steps for label in s.wish.definition["depends_on"] or ()}
    known |= _find((in_file.keys() | upstreams) - known.keys())
    claimed: dict[int, Step] = {}
    for step in plan.steps:
        for job in {known[name] for name in _names(step) if name in known}:
            if step.job or job.pk in claimed:
                plan.problems.append(step.wish.problem("key", f"Job {job.pk} has this key or ref already."))
            else:
                step.job, claimed[job.pk] = job, step
    givers = (job for name in sorted(request.take_from) for job in _members(name))
    if unmatched := [step for step in plan.steps if not step.job]:
        _match_within_sets(unmatched, [*members, *givers], claimed)
    for step in plan.steps:
        step.job_id = step.job.pk if step.job else 0
        for label in step.wish.definition["depends_on"] or ():
            if upstream := in_file.get((step.team_id, label)):
                step.upstreams.append(upstream)
            elif stored := known.get((step.team_id, label)):
                step.upstreams.append(claimed.get(stored.pk, stored.pk))
            elif label not in wishes.broken:
                message = f"Neither this file nor the team {step.wish.team} has a job with the key {label}."
                plan.problems.append(step.wish.problem("depends_on", message))
    plan.absent = [job for job in members if job.pk not in claimed and job.status != JobStatus.CANCELLED]
    if not request.prune:
        _refuse_moves(plan)
    return plan


def _names(step: Step) -> list[Name]:
    return [(step.team_id, label) for label in step.wish.identifiers.values()]


def _match_within_sets(steps: list[Step], members: list[Job], claimed: dict[int, Step]) -> None:
    """A job is still the one that the file made if someone has changed its key or name, or it has no key."""
    by_label = {(s.team_id, label): s for s in steps for label in (s.wish.label, s.wish.ref)}
    by_name = {(s.team_id, s.wish.definition["name"]): s for s in steps if not s.wish.ref}
    pairs = [(job, by_label.get((job.team_id, job.membership.label))) for job in members]
    pairs += [(job, by_name.get((job.team_id, job.name))) for job in members if not job.key]
    for job, step in pairs:
        if step and not step.job and job.pk not in claimed:
            step.job, claimed[job.pk] = job, step


def _members(set_name: str) -> Iterator[Job]:
    jobs, last = Job.objects.filter(membership__set_name=set_name).order_by("membership__job_id"), 0
    while page := stored_jobs.load(jobs.filter(membership__job_id__gt=last)[:CHUNK]):
        yield from page
        last = page[-1].pk


def _find(names: Iterable[Name]) -> dict[Name, Job]:
    keys, refs = defaultdict[int, list[str]](list), list[str]()
    for team_id, label in names:
        (refs if REF.match(label) else keys[team_id]).append(label)
    found: dict[Name, Job] = {}
    for team_id, of_team in keys.items():
        for some in chunks(of_team):
            jobs = stored_jobs.load(Job.objects.filter(team_id=team_id, key__in=some, key__gt=""))
            found |= {(job.team_id, job.key): job for job in jobs}
    for some in chunks(refs):
        originals = stored_jobs.load(Job.objects.filter(pk__in=[int(ref.split("/")[1]) for ref in some]))
        found |= {(job.team_id, stored_jobs.own_ref(job)): job for job in originals}
        copies = stored_jobs.load(Job.objects.filter(membership__label__in=some))
        found |= {(job.team_id, job.membership.label): job for job in copies}
    return found


def _refuse_moves(plan: Plan) -> None:
    """A forgotten --team would otherwise make each job a second time."""
    left = {membership.label: job for job in plan.absent if (membership := membership_of(job))}
    for step in plan.steps:
        if not step.job and (job := left.get(step.wish.label)):
            message = (
                f"This set has the job in the team {job.team.name}, not {step.wish.team}. Name that team, "
                "or add --prune to cancel it there and make a new one."
            )
            plan.problems.append(step.wish.problem("team", message))
