"""What earlier imports left in a set."""

import json
from typing import Any, NamedTuple

from jobs.importers.stored_jobs import DEFAULTS
from jobs.models import JobSetMember, JobStatus
from runs.targets import with_defaults


class EarlierJob(NamedTuple):
    key: str
    team: str
    definition: dict[str, Any]  # as the file last gave it, whatever has been edited since
    cancelled: bool
    removed: bool  # an import cancelled it, because its line was gone


def earlier_jobs(set_name: str) -> list[EarlierJob]:
    """Return the set's command jobs, oldest first, with the cancelled ones last."""
    columns = ("label", "job__team__name", "synced_json", "job__status", "pruned_version", "job__version")
    rows = JobSetMember.objects.filter(set_name=set_name).order_by("job_id").values_list(*columns)
    jobs = []
    for key, team, synced_json, status, pruned_version, version in rows:
        definition = DEFAULTS | json.loads(synced_json)
        if definition["target"]["type"] == "command":
            definition["target"] = with_defaults(definition["target"])
            cancelled = status == JobStatus.CANCELLED
            jobs.append(EarlierJob(key, team, definition, cancelled, cancelled and pruned_version == version))
    return sorted(jobs, key=lambda job: job.cancelled)
