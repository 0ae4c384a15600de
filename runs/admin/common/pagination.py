"""Pagination for the console's lists: newest first, from an id, with no count and no offset."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

from runs.db.paging import IdFinder, PageRequest, read_list_page

PAGE_SIZE = 50


@dataclass
class Listing:
    rows: list[Any] = field(default_factory=list)
    older: int | None = None  # The `before` parameter of the next page, if there is one.


def paginate(rows: QuerySet[Any], before: int | None, find: IdFinder | None = None) -> Listing:
    """Return the page of rows whose ids are below `before`. `find` supplies the ids of a filtered list."""
    page = read_list_page(rows, PageRequest(PAGE_SIZE, before), find)
    return Listing(page.rows, page.rows[-1].pk if page.has_older else None)
