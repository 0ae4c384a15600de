"""A job's audit trail, laid out to be read."""

from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from jobs.admin.jobs.lookup import find_job
from jobs.definitions.redaction import redact_edit
from jobs.models import AuditAction, AuditEvent
from jobs.scheduler.timetable import zone_or_utc
from runs.admin.common import pagination
from runs.admin.common.forms import cursor
from runs.admin.common.pages import Page
from runs.admin.common.target_display import pretty_json
from runs.db.paging import job_finder
from runs.templatetags.tickbook import when

_LONGEST_VALUE = 5000
_TIMES = ("start", "end", "until")


class AuditRow(NamedTuple):
    event: AuditEvent
    edits: list[tuple[str, str, str]]  # field, before, after
    particulars: list[tuple[str, str]]


class AuditTrail(Page):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        events = AuditEvent.objects.all()
        listing = pagination.newest(events, cursor(request), job_finder(events, pk))
        return self.show(
            "jobs/trail",
            "Audit trail",
            job=job,
            zone=zone_or_utc(job),
            listing=listing,
            entries=entries(listing.rows, zone_or_utc(job)),
        )


def entries(events: Iterable[AuditEvent], zone: tzinfo) -> list[AuditRow]:
    return [
        AuditRow(event, list(_edits(redact_edit(event.changes))), [])
        if event.action == AuditAction.EDITED
        else AuditRow(event, [], _particulars(event.changes, zone))
        for event in events
    ]


def _edits(changes: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for name, change in changes.items():
        before, after = change["before"], change["after"]
        if pretty_json(before) == pretty_json(after) and name in ("target", "alerts"):
            yield name, "", "A hidden value changed, or the order of keys."
            continue
        if name != "target":
            yield name, _text(before), _text(after)
            continue
        for part in before | after:
            if pretty_json(before.get(part)) != pretty_json(after.get(part)):
                yield f"target.{part}", _text(before.get(part)), _text(after.get(part))


def _particulars(changes: dict[str, Any], zone: tzinfo) -> list[tuple[str, str]]:
    # PostgreSQL does not keep the order of an object's keys.
    times = [
        (name, when(datetime.fromisoformat(changes[name]), zone)) for name in _TIMES if changes.get(name)
    ]
    others = sorted(name for name, value in changes.items() if value and name not in _TIMES)
    return times + [(name.replace("_", " "), _text(changes[name])) for name in others]


def _text(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else pretty_json(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}… ({len(text):,} characters)"
