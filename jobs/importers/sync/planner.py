"""Deciding what to do for each job of a file. It reads, and writes nothing."""

from datetime import datetime
from shlex import quote

from jobs.definitions import SCHEDULE_KINDS, Definition
from jobs.importers import stored_jobs
from jobs.importers.errors import Problem
from jobs.importers.progress import ProgressCallback, chunks
from jobs.importers.specs import ParsedFile
from jobs.importers.sync import drift, plan_report
from jobs.importers.sync.plan import Plan, Request, Step, Verb
from jobs.importers.sync.run_at_history import OneTimes
from jobs.models import Job, JobSetMember, JobStatus
from jobs.operations import InitialStatus
from runs.errors import Invalid
from runs.formats.storable import compact_json
from runs.formats.timestamps import rfc3339

_TIMING = (*SCHEDULE_KINDS, "starts_at", "ends_at", "jitter_seconds")


class Planner:
    def __init__(self, wishes: ParsedFile, request: Request, one_times: OneTimes, now: datetime) -> None:
        self.wishes, self.request, self.one_times, self.now = wishes, request, one_times, now

    def decide(self, plan: Plan, progress: ProgressCallback) -> None:
        """Fill in the steps of a plan that `matching` has begun."""
        in_file = {step.job_id: step.wish.label for step in plan.steps if step.job}
        needed = {upstream for step in plan.steps for upstream in step.upstreams}
        outside = stored_jobs.labels_of([upstream for upstream in needed if isinstance(upstream, int)])
        for steps in chunks(plan.steps, "Comparing jobs", progress):
            jobs = [step.job for step in steps if step.job]
            labels = {pk: in_file.get(pk, label) for pk, label in stored_jobs.upstream_labels(jobs).items()}
            self.cancels = drift.last_cancels([job.pk for job in jobs if job.status == JobStatus.CANCELLED])
            for step in steps:
                upstreams = {outside[up] if isinstance(up, int) else up.wish.label for up in step.upstreams}
                step.definition = step.wish.definition | {"depends_on": sorted(upstreams) or None}
                try:
                    if step.job:
                        self._for_stored(step, step.job, stored_jobs.labelled(step.job, labels))
                    else:
                        self._for_new(step, needed=step in needed)
                except Invalid as error:
                    step.verb = Verb.LEAVE
                    plan.problems += step.wish.problems(error)
        drift.find_edits(plan.steps)
        labels_in_file = {step.wish.label for step in plan.steps} | self.wishes.broken
        for label in set(self.request.restore) - labels_in_file:
            plan.problems.append(Problem(0, "--restore", f"The file has no job with the key {label}."))

    def _for_new(self, step: Step, *, needed: bool) -> None:
        wish, start = step.wish, step.wish.start
        if start.paused_until and start.paused_until <= self.now:
            start = InitialStatus()
        old = self.one_times.is_old(wish)
        if self.one_times.given_before(wish) and (old or wish.label not in self.request.restore):
            back = "" if old else f" To make it again, add --restore {quote(wish.label)}"
            step.notes.append(f"This set made it before, and it has been removed.{back}")
            if not needed:
                step.verb = Verb.LEAVE
                return
            start = InitialStatus(JobStatus.COMPLETED if old else JobStatus.CANCELLED)
        elif old or self.one_times.has_ended(wish):
            # The end of a pause would fire an old time.
            start = InitialStatus(JobStatus.COMPLETED) if start.status == JobStatus.ACTIVE else start
            start = start._replace(paused_until=None)
            step.notes.append(f"Its {'run_at' if old else 'last fire time'} has passed, so it does not run.")
        elif start.status == JobStatus.COMPLETED:
            raise Invalid({"initial_status": "The job has a fire time ahead, so it is not completed."})
        elif start.status == JobStatus.ACTIVE and (wish.definition["run_at"] or self.now) < self.now:
            step.notes.append("Its run_at has passed, so its misfire policy says whether it runs now.")
        step.verb, step.start = Verb.CREATE, start
        step.synced_json = compact_json(stored_jobs.written(step.definition))

    def _for_stored(self, step: Step, job: Job, stored: Definition) -> None:
        definition, membership = step.definition, stored_jobs.membership_of(job)
        own = membership if membership and membership.set_name == self.request.set_name else None
        if definition["every_seconds"] and definition["starts_at"] == stored_jobs.grid_start(job):
            definition["starts_at"] = None  # as an export spells out the grid that the job is on
        if definition["run_at"] != job.run_at and self.one_times.is_old(step.wish):
            step.notes.append(f"The run_at {rfc3339(definition['run_at'])} is old, so it keeps its schedule.")
            definition |= {name: stored[name] for name in _TIMING}
            step.upstreams = list(job.depends_on)
        as_stored, wished = stored_jobs.written(stored), stored_jobs.written(definition)
        step.changes = drift.changes(as_stored, wished, own.synced_json if own else None)
        if not own and not self._may_join(step, job, membership):
            step.verb = Verb.LEAVE
            return
        if job.status == JobStatus.CANCELLED:
            step.verb = self._for_cancelled(step, job, membership)
        else:
            step.verb = Verb.UPDATE if step.changes else Verb.SAME
            step.resume = job.status == JobStatus.PAUSED and job.pause_reason == self.request.resume
        # What is not applied is not remembered as applied.
        synced = compact_json(as_stored if step.verb == Verb.LEAVE else wished)
        if not own or (step.verb != Verb.LEAVE and (own.synced_json, own.label) != (synced, step.wish.label)):
            step.synced_json = synced

    def _may_join(self, step: Step, job: Job, membership: JobSetMember | None) -> bool:
        """Whether a job that this set did not make becomes one of its own."""
        fields = ", ".join(step.changes)
        if not membership:
            if step.changes and not self.request.adopt:
                message = f"Job {job.pk} has this key, is in no set, and differs in {fields}."
                raise Invalid({"key": f"{message} To overwrite it, add --adopt."})
            step.notes.append("It was in no set, and joins this one.")
        elif membership.set_name in self.request.take_from:
            step.notes.append(f"It moves here from the set {membership.set_name}.")
        elif self.wishes.skip_other_sets and not step.changes:
            step.notes.append(f"It stays in the set {membership.set_name}, and agrees with this file.")
            return False
        else:
            other = membership.set_name
            message = f"Job {job.pk} has this key, and belongs to the set {other}."
            raise Invalid({"key": f"{message} To move it to this set, add --take-from {other}"})
        return True

    def _for_cancelled(self, step: Step, job: Job, membership: JobSetMember | None) -> Verb:
        wish = step.wish
        asked = wish.label in self.request.restore
        if wish.start.status == JobStatus.CANCELLED and not (asked or step.changes):
            return Verb.SAME
        pruned = membership if membership and membership.pruned_version == job.version else None
        if not asked and not (pruned and wish.start.status != JobStatus.CANCELLED):
            cancel = self.cancels.get(job.pk)
            by = f" by {cancel.actor} at {plan_report.time(cancel.at)}" if cancel else ""
            back = f"To bring it back, add --restore {quote(wish.label)}"
            step.notes.append(f"Drift: it was cancelled{by}. {back}")
            return Verb.LEAVE
        if self.one_times.is_old(wish):
            step.notes.append("It stays cancelled, since its run_at has passed.")
            return Verb.LEAVE
        if pruned and pruned.pruned_while_paused:
            step.start = InitialStatus(JobStatus.PAUSED, "It was paused when --prune cancelled it.")
        elif wish.start.status == JobStatus.PAUSED and not wish.start.paused_until:
            step.start = wish.start
        return Verb.RESTORE
