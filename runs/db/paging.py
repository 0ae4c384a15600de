"""A page of a list, from an id: no count and no offset.

Asked for `ORDER BY id LIMIT n` with a filter, PostgreSQL walks the primary key if it thinks the value common,
and reads the whole table if that is true only of old rows. So a filtered list gathers ids from an index,
a few blocks at a time, until it has a page.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from django.db.models import F, Max, Min, QuerySet

from runs.models.blocks import BLOCK_BITS

_MOST_BLOCKS_AT_ONCE = 8

_Rows = TypeVar("_Rows", bound=QuerySet[Any, Any])


def newest_first(rows: _Rows, job_id: int) -> _Rows:
    """A job's runs, events or alerts, through their index by job and id. Slice it.

    Told one job, PostgreSQL may walk the primary key instead, through all that other jobs have done since.
    No job has the id 0.
    """
    return rows.filter(job_id__in=[job_id, 0]).order_by("-job_id", "-id")


def job_belongs_to_teams(rows: QuerySet[Any], job_id: int, team_ids: Collection[int] | None) -> bool:
    """A job never changes its team, so one of its rows tells. A list would read them all to find none."""
    team_of_each = newest_first(rows, job_id).values_list("team_id", flat=True)
    return team_ids is None or team_of_each.first() in team_ids


@dataclass(frozen=True)
class PageRequest:
    """The first `count` rows that lie beyond an id, or from the start of the list."""

    count: int
    beyond: int | None = None
    ascending: bool = False

    def walk(self, rows: QuerySet[Any], column: str = "pk") -> QuerySet[Any]:
        """For rows that an index gives in order of id."""
        return self._beyond(rows, column).order_by(column if self.ascending else f"-{column}")[: self.count]

    def of_job(self, rows: QuerySet[Any], job_id: int) -> list[int]:
        rows = newest_first(self._beyond(rows, "pk"), job_id)
        return list((rows.reverse() if self.ascending else rows).values_list("pk", flat=True)[: self.count])

    def gather(self, rows: QuerySet[Any]) -> list[int]:
        """For rows that are few enough to sort. The sum hides the primary key from the planner."""
        return list(self.walk(rows.alias(place=F("pk") + 0), "place").values_list("pk", flat=True))

    def merge(self, *found: list[int]) -> list[int]:
        return sorted(set().union(*found), reverse=not self.ascending)[: self.count]

    def search(self, table: QuerySet[Any], within: Callable[[range], Iterable[QuerySet[Any]]]) -> list[int]:
        """`within` gives the matching rows of some blocks of the table, as one query for each index."""
        ids: list[int] = []
        for blocks in self._windows(table):
            ids = self.merge(ids, *map(self.gather, within(blocks)))
            if len(ids) == self.count:
                break
        return ids

    def _beyond(self, rows: QuerySet[Any], column: str) -> QuerySet[Any]:
        if self.beyond is None:
            return rows
        return rows.filter(**{f"{column}__{'gt' if self.ascending else 'lt'}": self.beyond})

    def _windows(self, table: QuerySet[Any]) -> Iterator[range]:
        low, high = table.aggregate(Min("pk"), Max("pk")).values()
        if low is None:
            return
        if self.beyond is not None:
            low, high = (max(low, self.beyond), high) if self.ascending else (low, min(high, self.beyond))
        blocks, size = range(low >> BLOCK_BITS, (high >> BLOCK_BITS) + 1)[:: 1 if self.ascending else -1], 1
        while blocks:
            yield blocks[:size]
            blocks, size = blocks[size:], min(2 * size, _MOST_BLOCKS_AT_ONCE)


IdFinder = Callable[[PageRequest], list[int]]


def job_finder(rows: QuerySet[Any], job_id: int) -> IdFinder:
    return lambda span: span.of_job(rows, job_id)


def read_page(rows: QuerySet[Any], span: PageRequest, find: IdFinder | None = None) -> list[Any]:
    """The span of all the rows, or of those whose ids `find` gives."""
    if find is None:
        return list(span.walk(rows))
    ids = find(span)
    found = list(rows.filter(pk__in=ids).order_by("pk" if span.ascending else "-pk"))
    if len(found) < len(ids) == span.count:  # Some were just deleted, and a short page would end the list.
        found += read_page(rows, replace(span, count=span.count - len(found), beyond=ids[-1]), find)
    return found


class ListPage(NamedTuple):
    rows: list[Any]  # newest first
    has_older: bool
    has_newer: bool


def read_list_page(rows: QuerySet[Any], span: PageRequest, find: IdFinder | None = None) -> ListPage:
    """A page of a list that can be turned both ways."""
    found = read_page(rows, replace(span, count=span.count + 1), find)
    more, behind = len(found) > span.count, span.beyond is not None
    shown = sorted(found[: span.count], key=lambda row: -row.pk)
    return ListPage(shown, behind, more) if span.ascending else ListPage(shown, more, behind)
