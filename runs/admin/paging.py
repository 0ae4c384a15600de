"""Lists go newest first, from an id: no count, no offset, and a bound on the rows that a page reads."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

PAGE_SIZE = 50
# A filter that has no index is tried on this many rows for one page. The next page goes on from there.
REACH = 200_000


@dataclass
class Listing:
    rows: list[Any] = field(default_factory=list)
    older: int | None = None  # the `before` of the next page
    stopped_after: int | None = None  # REACH, if that and not a full page ended the search


def newest(indexed: QuerySet[Any], before: int | None, matching: QuerySet[Any] | None = None) -> Listing:
    """A page of `indexed`, which an index gives in order of id, or of the part of it that is `matching`."""
    start = {"pk__lt": before} if before else {}
    rows, floor = indexed.filter(**start), None
    if matching is not None:
        edge = list(rows.order_by("-pk").values_list("pk", flat=True)[REACH - 1 : REACH + 1])
        floor = edge[0] if len(edge) == 2 else None
        rows = matching.filter(**start, pk__gte=floor or 0)
    found = list(rows.order_by("-pk")[: PAGE_SIZE + 1])
    if len(found) > PAGE_SIZE:
        return Listing(found[:PAGE_SIZE], found[PAGE_SIZE - 1].pk)
    return Listing(found, floor, floor and REACH)
