"""Filters and pagination for the console's lists: newest first, from an id, with no count and no offset."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest

from runs.admin.common.forms import ConsoleForm
from runs.db.paging import IdFinder, PageRequest, read_list_page

PAGE_SIZE = 50
_MAX_ID = 2**63 - 1


class Listing(NamedTuple):
    rows: list[Any]
    older: int | None = None  # The `before` parameter of the next page, if there is one.


class FilterForm(ConsoleForm):
    """The query string of a list page. `before` is the id that the page starts below."""

    before = forms.IntegerField(required=False, min_value=1, max_value=_MAX_ID, widget=forms.HiddenInput)

    def search(
        self, request: HttpRequest, rows: QuerySet[Any], finder: Callable[[Any, Any], IdFinder | None]
    ) -> Listing:
        """Return a page of the rows that `finder(user, filters)` finds. Invalid filters match nothing."""
        if not self.is_valid():
            return Listing([])
        return paginate(request, rows, finder(request.user, self.cleaned_data))


def choice_filter(choices: Any) -> forms.ChoiceField:
    return forms.ChoiceField(required=False, choices=[("", "Any"), *choices])


def job_filter() -> forms.IntegerField:
    return forms.IntegerField(label="Job id", required=False, min_value=1, max_value=_MAX_ID)


def page_cursor(request: HttpRequest) -> int | None:
    """Return the `before` parameter, or None (the first page) if it is missing or invalid."""
    form = FilterForm(request.GET)
    return form.cleaned_data["before"] if form.is_valid() else None


def paginate(request: HttpRequest, rows: QuerySet[Any], find: IdFinder | None = None) -> Listing:
    """Return the page of rows that the request asks for. `find` supplies the ids of a filtered list."""
    page = read_list_page(rows, PageRequest(PAGE_SIZE, page_cursor(request)), find)
    return Listing(page.rows, page.rows[-1].pk if page.has_older else None)
