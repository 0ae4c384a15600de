"""Build YAML files of jobs, and read back what an import stored."""

import json

from django.contrib.auth.models import Group

from jobs.models import AuditEvent, Dependency, Job, JobSearchRow, JobSetMember
from jobs.models.job_set import JobSet
from runs.models import Run
from tests.support.stepping import TARGET

KINDS = {"cron", "every_seconds", "run_at", "depends_on"}
DAY = 86400


def job_fields(key, **fields):
    return {
        "key": key,
        **({} if KINDS & fields.keys() else {"cron": "0 * * * *"}),
        "target": TARGET,
        **fields,
    }


def yaml_file(*entries):
    """Return a YAML file with one job on each line, the first on line 2."""
    lines = "".join(f"- {json.dumps(job, default=str)}\n" for job in entries)
    return f"jobs:\n{lines}" if entries else "jobs: []\n"


def job(key):
    return Job.objects.get(key=key)


def statuses():
    return dict(Job.objects.values_list("key", "status"))


def database_snapshot():
    models = (Job, JobSearchRow, AuditEvent, Dependency, JobSetMember, JobSet, Group, Run)
    return {model.__name__: list(model.objects.order_by("pk").values()) for model in models}
