"""Decide whether to create, update, restore or leave each job of a file. This module only reads."""

from shlex import quote

from jobs import definitions
from jobs.definitions import Definition, non_default_values
from jobs.definitions.fields import SCHEDULE_KINDS, TIMED_ONLY_FIELDS
from jobs.importers import stored_jobs
from jobs.importers.parsed_file import Problem
from jobs.importers.progress import batches
from jobs.importers.sync import drift
from jobs.importers.sync.plan import Plan, PlanAction, PlanItem
from jobs.importers.sync.plan_report import format_utc
from jobs.importers.sync.run_at_history import RunAtHistory
from jobs.models import AuditEvent, Job, JobSetMember, JobStatus
from jobs.operations import InitialStatus
from jobs.scheduler.job_timing import schedule_of
from runs.errors import Invalid
from runs.formats.storable import compact_json
from runs.formats.timestamps import rfc3339


class Planner:
    def __init__(self, plan: Plan, history: RunAtHistory) -> None:
        self.plan, self.history, self.request, self.now = plan, history, plan.request, plan.now
        self._cancellations: dict[int, AuditEvent] = {}  # By job id, for the current batch.

    def decide_items(self) -> None:
        """Set the action, definition and changes of each item. The items must be matched already."""
        items, problems = self.plan.items, self.plan.problems
        in_file = {item.job_id: item.spec.label for item in items if item.job}
        all_upstreams = {upstream for item in items for upstream in item.upstreams}
        outside = stored_jobs.labels_by_id([up for up in all_upstreams if isinstance(up, int)])
        for batch in batches(items, "Comparing jobs", self.request.progress):
            jobs = [item.job for item in batch if item.job]
            labels = {pk: in_file.get(pk, label) for pk, label in stored_jobs.upstream_labels(jobs).items()}
            self._cancellations = drift.latest_cancellations(jobs)
            for item in batch:
                upstreams = {outside[up] if isinstance(up, int) else up.spec.label for up in item.upstreams}
                item.definition = item.spec.definition | {"depends_on": sorted(upstreams) or None}
                try:
                    if item.job:
                        self._decide_stored(item, item.job, labels)
                    else:
                        self._decide_new(item, has_dependents=item in all_upstreams)
                except Invalid as error:
                    item.action = PlanAction.SKIP
                    problems += item.spec.problems(error)
        drift.attach_edits(items)
        known_labels = {item.spec.label for item in items} | self.request.parsed.invalid_labels
        for label in set(self.request.restore) - known_labels:
            problems.append(Problem(0, "--restore", f"The file has no job with the key {label}."))

    def _decide_new(self, item: PlanItem, *, has_dependents: bool) -> None:
        spec, state = item.spec, item.spec.initial_status
        if state.paused_until and state.paused_until <= self.now:
            state = InitialStatus()
        may_have_run = self.history.may_have_run(spec)
        if self.history.contains(spec) and (may_have_run or spec.label not in self.request.restore):
            hint = "" if may_have_run else f" To create it again, add --restore {quote(spec.label)}"
            item.notes.append(f"An earlier sync created this job, and it has been deleted since.{hint}")
            if not has_dependents:
                item.action = PlanAction.SKIP
                return
            state = InitialStatus(JobStatus.COMPLETED if may_have_run else JobStatus.CANCELLED)
        elif may_have_run or self._has_ended(spec.definition):
            state = InitialStatus(JobStatus.COMPLETED) if state.status == JobStatus.ACTIVE else state
            state = state._replace(paused_until=None)  # The end of a pause would fire the past time.
            which = "run_at" if may_have_run else "last fire time"
            item.notes.append(f"Its {which} has passed, so it does not run.")
        elif state.status == JobStatus.COMPLETED:
            raise Invalid({"initial_status": "The job has a future fire time, so it cannot be completed."})
        elif state.status == JobStatus.ACTIVE and (spec.definition["run_at"] or self.now) < self.now:
            item.notes.append("Its run_at has passed, so its misfire policy decides whether it runs now.")
        item.action, item.initial_status = PlanAction.CREATE, state
        item.synced_json = compact_json(non_default_values(item.definition))

    def _has_ended(self, definition: Definition) -> bool:
        if not definition["ends_at"] or definition["run_at"]:
            return False
        job = Job(created_at=self.now, **definitions.to_columns(definition))
        with definitions.schedule_errors():
            return schedule_of(job).next_after(self.now) is None

    def _decide_stored(self, item: PlanItem, job: Job, upstream_labels: dict[int, str]) -> None:
        stored = stored_jobs.definition_with_labels(job, upstream_labels)
        definition, membership = item.definition, stored_jobs.membership_of(job)
        own = membership if membership and membership.set_name == self.request.set_name else None
        if definition["every_seconds"] and definition["starts_at"] == stored_jobs.implicit_starts_at(job):
            definition["starts_at"] = None  # An export adds this value, and it changes no fire time.
        if definition["run_at"] != job.run_at and self.history.may_have_run(item.spec):
            run_at = rfc3339(definition["run_at"])
            item.notes.append(f"The run_at {run_at} has passed, so the job keeps its schedule.")
            definition |= {name: stored[name] for name in (*SCHEDULE_KINDS, *TIMED_ONLY_FIELDS)}
            item.upstreams = list(job.depends_on)
        stored_fields, wanted_fields = non_default_values(stored), non_default_values(definition)
        item.changes = drift.compare(stored_fields, wanted_fields, own.synced_json if own else None)
        if not own and not self._may_join_set(item, job, membership):
            item.action = PlanAction.SKIP
            return
        if job.status == JobStatus.CANCELLED:
            item.action = self._decide_cancelled(item, job, membership)
        else:
            item.action = PlanAction.UPDATE if item.changes else PlanAction.UNCHANGED
            item.resume = job.status == JobStatus.PAUSED and job.pause_reason == self.request.resume_reason
        # The membership must not record values that were not applied.
        skipped = item.action == PlanAction.SKIP
        synced_json = compact_json(stored_fields if skipped else wanted_fields)
        if not own or (not skipped and (own.synced_json, own.label) != (synced_json, item.spec.label)):
            item.synced_json = synced_json

    def _may_join_set(self, item: PlanItem, job: Job, membership: JobSetMember | None) -> bool:
        """Return whether a job from outside the set joins it. Raises Invalid if that needs a flag."""
        if not membership:
            if item.changes and not self.request.adopt:
                fields = ", ".join(item.changes)
                message = f"Job {job.pk} has this key, is in no set, and differs in {fields}."
                raise Invalid({"key": f"{message} To overwrite it, add --adopt."})
            item.notes.append("It was in no set, and joins this one.")
        elif membership.set_name in self.request.take_from:
            item.notes.append(f"It moves here from the set {membership.set_name}.")
        elif self.request.parsed.skip_other_sets and not item.changes:
            item.notes.append(f"It stays in the set {membership.set_name}, and matches this file.")
            return False
        else:
            message = f"Job {job.pk} has this key, and belongs to the set {membership.set_name}."
            raise Invalid({"key": f"{message} To move it to this set, add --take-from {membership.set_name}"})
        return True

    def _decide_cancelled(self, item: PlanItem, job: Job, membership: JobSetMember | None) -> PlanAction:
        """Return the action for a cancelled job. Only a pruned job is restored without --restore."""
        spec, state = item.spec, item.spec.initial_status
        requested = spec.label in self.request.restore
        if state.status == JobStatus.CANCELLED and not (requested or item.changes):
            return PlanAction.UNCHANGED
        pruned = membership if membership and membership.pruned_version == job.version else None
        if not requested and not (pruned and state.status != JobStatus.CANCELLED):
            event = self._cancellations.get(job.pk)
            by = f" by {event.actor} at {format_utc(event.at)}" if event else ""
            hint = f"To bring it back, add --restore {quote(spec.label)}"
            item.notes.append(f"Drift: it was cancelled{by}. {hint}")
            return PlanAction.SKIP
        if self.history.may_have_run(spec):
            item.notes.append("It stays cancelled, because its run_at has passed.")
            return PlanAction.SKIP
        if pruned and pruned.pruned_while_paused:
            item.initial_status = InitialStatus(JobStatus.PAUSED, "It was paused when --prune cancelled it.")
        elif state.status == JobStatus.PAUSED and not state.paused_until:
            item.initial_status = state
        return PlanAction.RESTORE
