"""Lists go newest first, from an id."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from runs.paging import Finder, Span, page

PAGE_SIZE = 50


@dataclass
class Listing:
    rows: list[Any] = field(default_factory=list)
    older: int | None = None  # the `before` of the next page


def newest(rows: QuerySet[Any], before: int | None, find: Finder | None = None) -> Listing:
    found = page(rows, Span(PAGE_SIZE + 1, before), find)
    return Listing(found[:PAGE_SIZE], found[PAGE_SIZE - 1].pk if len(found) > PAGE_SIZE else None)
