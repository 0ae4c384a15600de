"""Compare a job with its file. *Drift* is a change that someone made to the job after the last sync."""

import json
from collections.abc import Sequence

from jobs.definitions import Definition, values_differ
from jobs.definitions.fields import DEFAULTS, FIELDS
from jobs.importers.progress import batches
from jobs.importers.sync.plan import FieldChange, PlanItem
from jobs.models import AuditAction, AuditEvent, Job, JobStatus
from runs.db import bulk
from runs.targets import with_defaults


def compare(stored: Definition, wanted: Definition, synced_json: str | None) -> dict[str, FieldChange]:
    """Return the fields that differ. `synced_json` has the values of the last sync. Defaults are omitted."""
    stored, wanted = DEFAULTS | stored, DEFAULTS | wanted
    names = [name for name in FIELDS if values_differ(stored[name], wanted[name])]
    synced = DEFAULTS | json.loads(synced_json) if names and synced_json else stored
    if "target" in names:
        # An older release recorded targets without their newer fields.
        synced = synced | {"target": with_defaults(synced["target"])}
    changes = {}
    for name in names:
        before, after, last = stored[name], wanted[name], synced[name]
        changes[name] = FieldChange(before, after, values_differ(after, last), values_differ(before, last))
    return changes


def attach_edits(items: Sequence[PlanItem]) -> None:
    """Give each drifted field the audit event of its latest edit."""
    for batch in batches([item for item in items if any(change.drifted for change in item.changes.values())]):
        by_id = {item.job_id: item for item in batch}
        edits = AuditEvent.objects.filter(bulk.IdIn("job_id", by_id), action=AuditAction.EDITED)
        for edit in edits.order_by("job_id", "id"):
            for name, change in by_id[edit.job_id].changes.items():
                if change.drifted and name in edit.changes:
                    change.edit = edit


def latest_cancellations(jobs: Sequence[Job]) -> dict[int, AuditEvent]:
    job_ids = [job.pk for job in jobs if job.status == JobStatus.CANCELLED]
    events = AuditEvent.objects.filter(bulk.IdIn("job_id", job_ids), action=AuditAction.CANCELLED)
    return {event.job_id: event for event in events.order_by("job_id", "id")}
