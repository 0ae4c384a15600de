"""Lists go newest first, from an id."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from runs.db.paging import IdFinder, PageRequest, read_list_page

PAGE_SIZE = 50


@dataclass
class Listing:
    rows: list[Any] = field(default_factory=list)
    older: int | None = None  # the `before` of the next page


def newest(rows: QuerySet[Any], before: int | None, find: IdFinder | None = None) -> Listing:
    shown, has_older, _ = read_list_page(rows, PageRequest(PAGE_SIZE, before), find)
    return Listing(shown, shown[-1].pk if has_older else None)
