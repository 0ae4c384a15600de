"""Load the jobs that previous imports of a crontab left in its set."""

import json
from typing import Any, NamedTuple

from jobs.definitions.fields import DEFAULTS
from jobs.models import JobSetMember, JobStatus
from runs.targets import with_defaults


class ImportedJob(NamedTuple):
    key: str
    team: str
    definition: dict[str, Any]  # As last imported, without any later edits.
    cancelled: bool
    pruned: bool  # An import cancelled it because its line was gone.


def load_imported_jobs(set_name: str) -> list[ImportedJob]:
    """Return the set's command jobs, oldest first, with the cancelled ones last."""
    columns = ("label", "job__team__name", "synced_json", "job__status", "pruned_version", "job__version")
    rows = JobSetMember.objects.filter(set_name=set_name).order_by("job_id").values_list(*columns)
    jobs = []
    for key, team, synced_json, status, pruned_version, version in rows:
        definition = DEFAULTS | json.loads(synced_json)
        if definition["target"]["type"] == "command":
            definition["target"] = with_defaults(definition["target"])
            cancelled = status == JobStatus.CANCELLED
            pruned = cancelled and pruned_version == version
            jobs.append(ImportedJob(key, team, definition, cancelled, pruned))
    return sorted(jobs, key=lambda job: job.cancelled)
