"""How a job differs from its file, and whose doing that is."""

import json
from collections.abc import Sequence
from typing import Any

from jobs.definitions import FIELDS
from jobs.importers.progress import chunks
from jobs.importers.stored_jobs import DEFAULTS
from jobs.importers.sync.plan import Change, Step
from jobs.models import AuditAction, AuditEvent
from runs.db import bulk
from runs.formats.storable import compact_json
from runs.targets import with_defaults


def changes(stored: dict[str, Any], wished: dict[str, Any], synced_json: str | None) -> dict[str, Change]:
    found = {}
    for name in FIELDS:
        before, after = stored.get(name, DEFAULTS[name]), wished.get(name, DEFAULTS[name])
        if _differ(before, after):
            found[name] = Change(before, after)
    synced = json.loads(synced_json) if found and synced_json else stored
    if "target" in found:
        synced = synced | {"target": with_defaults(synced["target"])}
    for name, change in found.items():
        last = synced.get(name, DEFAULTS[name])
        change.drifted = _differ(change.before, last)
        change.in_file = _differ(change.after, last)
    return found


def _differ(one: Any, other: Any) -> bool:
    """Objects are also compared as text: to Python, true equals 1 and the order of keys is nothing."""
    return bool(one != other or (isinstance(one, dict) and compact_json(one) != compact_json(other)))


def find_edits(steps: Sequence[Step]) -> None:
    """Give each change that undoes drift the latest edit of its field."""
    for some in chunks([step for step in steps if any(change.drifted for change in step.changes.values())]):
        by_id = {step.job_id: step for step in some}
        edits = AuditEvent.objects.filter(bulk.IdIn("job_id", by_id), action=AuditAction.EDITED)
        for edit in edits.order_by("job_id", "id"):
            for name, change in by_id[edit.job_id].changes.items():
                if change.drifted and name in edit.changes:
                    change.edit = edit


def last_cancels(job_ids: Sequence[int]) -> dict[int, AuditEvent]:
    cancels = AuditEvent.objects.filter(bulk.IdIn("job_id", job_ids), action=AuditAction.CANCELLED)
    return {event.job_id: event for event in cancels.order_by("job_id", "id")}
