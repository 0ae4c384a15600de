"""A job's audit trail, laid out to be read."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from jobs.admin.lookup import find_job, zone_of
from jobs.models import Action, Event
from runs.admin import paging
from runs.admin.forms import FilterForm
from runs.admin.pages import Page
from runs.admin.target_facts import as_json

_LONGEST_VALUE = 5000


class Entry(NamedTuple):
    event: Event
    edits: list[tuple[str, str, str]]  # field, before, after
    particulars: list[tuple[str, str]]


class TrailPage(Page):
    def get(self, request: HttpRequest, pk: int) -> HttpResponse:
        job = find_job(self.user, pk)
        cursor = FilterForm(request.GET)
        listing = paging.newest(
            job.events.all(), cursor.cleaned_data["before"] if cursor.is_valid() else None
        )
        return self.show(
            "jobs/trail",
            "Audit trail",
            job=job,
            zone=zone_of(job),
            listing=listing,
            entries=entries(listing.rows),
        )


def entries(events: Iterable[Event]) -> list[Entry]:
    return [
        Entry(event, list(_edits(event.changes)), [])
        if event.action == Action.EDITED
        else Entry(event, [], _particulars(event.changes))
        for event in events
    ]


def _edits(changes: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    for name, change in changes.items():
        before, after = change["before"], change["after"]
        if name != "target":
            yield name, _text(before), _text(after)
            continue
        for part in before | after:
            if as_json(before.get(part)) != as_json(after.get(part)):
                yield f"target.{part}", _text(before.get(part)), _text(after.get(part))


def _particulars(changes: dict[str, Any]) -> list[tuple[str, str]]:
    return [(name.replace("_", " "), _text(value)) for name, value in sorted(changes.items()) if value]


def _text(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else as_json(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}… ({len(text):,} characters)"
