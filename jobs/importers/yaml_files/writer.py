"""Stored jobs as YAML that `reading` takes back, a page at a time."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import yaml
from django.contrib.auth.models import Group
from django.db.models import QuerySet

from jobs.importers import stored_jobs
from jobs.importers.progress import CHUNK
from jobs.importers.yaml_files.scalars import needs_quotes
from jobs.models import Job, JobStatus
from runs.access.callers import DEFAULT_TEAM
from runs.backend.task_targets import target_defaults
from runs.formats.timestamps import rfc3339

_Base: Any = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_STR = "tag:yaml.org,2002:str"


class _Dumper(_Base):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else "'" if needs_quotes(text) else None
    return yaml.ScalarNode(_STR, text, style=style if text.replace("\n", "").isprintable() else '"')


_Dumper.add_representer(str, _text)


def export(jobs: QuerySet[Job], now: datetime, *, one_set: bool) -> Iterator[str]:
    """Pieces of text. However many jobs there are, only a page of them is in memory."""
    if not one_set:
        yield "skip_other_sets: true\n"
    last = 0
    while page := stored_jobs.load(jobs.filter(pk__gt=last).order_by("pk")[:CHUNK]):
        teams = dict(Group.objects.filter(pk__in={job.team_id for job in page}).values_list("pk", "name"))
        labels = stored_jobs.upstream_labels(page)
        entries = [_entry(job, teams[job.team_id], labels, now) for job in page]
        yield ("" if last else "jobs:\n") + _dump(entries)
        last = page[-1].pk
    if not last:
        yield "jobs: []\n"


def _dump(entries: list[dict[str, Any]]) -> str:
    text: str = yaml.dump(entries, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    text = text.removesuffix("...\n") if text.endswith("\n...\n") else text  # the next page goes on with it
    if text.replace("\n", "").isprintable():
        return text
    # What a terminal would not show as it is can only be inside double quotes, where an escape is the same.
    return "".join(char if char.isprintable() or char == "\n" else f"\\U{ord(char):08X}" for char in text)


def _entry(job: Job, team: str, labels: dict[int, str], now: datetime) -> dict[str, Any]:
    definition = stored_jobs.labelled(job, labels)
    definition["starts_at"] = job.starts_at or stored_jobs.grid_start(job)
    fields = stored_jobs.written(definition)
    # Left out, these would be read back as the task has them.
    declared = target_defaults(definition["target"])
    fields |= {
        n: stored_jobs.DEFAULTS[n] for n in declared if n not in fields and declared[n] != definition[n]
    }
    if job.name == job.key:
        del fields["name"]
    # A body of {} is a body. For each other field of a target, empty is the default.
    target = fields.pop("target").items()
    fields["target"] = {k: v for k, v in target if v is not None and (k == "body" or v not in ({}, []))}
    return {
        "key" if job.key else "ref": stored_jobs.label_of(job),
        **({} if team == DEFAULT_TEAM else {"team": team}),
        **fields,
        **_state(job, now),
    }


def _state(job: Job, now: datetime) -> dict[str, Any]:
    # A last run may be recorded a little ahead of its time, which completes its job early.
    early = job.status == JobStatus.COMPLETED and (job.last_scheduled_at or now) > now
    if job.status == JobStatus.ACTIVE or early:
        return {}
    until = job.paused_until and rfc3339(job.paused_until)
    state = {"initial_status": job.status, "pause_reason": job.pause_reason, "paused_until": until}
    return {name: value for name, value in state.items() if value}
