"""One page for each thing that can be done to rows. GET asks and POST acts, alike for one row or many."""

from collections import defaultdict
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlencode

from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import Truncator

from runs.access import Caller, visible
from runs.admin.forms import ConsoleForm
from runs.admin.pages import Page, Route
from runs.errors import Refused

MOST_AT_ONCE = 200
_MOST_NAMED = 5


class Caveat(str):
    """What came of an action that was accepted, but did not have the effect that was meant."""


class Action(Page):
    needs = "change"
    slug: ClassVar[str]
    verb: ClassVar[str]
    explanation: ClassVar[str]
    dangerous = False
    home = "change"  # the name of a row's own page

    def perform(self, caller: Caller, row: Any, answers: dict[str, Any]) -> str:
        """Call the operation, and say in a few words what came of it."""
        raise NotImplementedError

    def form(self, rows: list[Any], data: Any) -> ConsoleForm:
        return ConsoleForm(data)

    @classmethod
    def routes(cls) -> list[Route]:
        return [(f"<int:pk>/{cls.slug}/", cls.slug, cls), (f"{cls.slug}/", f"{cls.slug}_many", cls)]

    def get(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        rows = self._rows()
        return self._ask(rows, self.form(rows, None)) if rows else redirect(self.way_back())

    def post(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        if not (rows := self._rows()):
            return redirect(self.way_back())
        form = self.form(rows, request.POST)
        if not form.is_valid():
            return self._ask(rows, form)
        outcomes: dict[tuple[int, str], list[Any]] = defaultdict(list)
        refusals = []
        for row in rows:
            try:
                # Each is its own transaction, at its own time.
                words = self.perform(Caller.of(self.user), row, form.cleaned_data)
                outcome = messages.WARNING if isinstance(words, Caveat) else messages.SUCCESS, words
            except Refused as refusal:
                refusals.append(refusal)
                outcome = messages.ERROR, " ".join(message for _, message in refusal.flat())
            except ObjectDoesNotExist:
                outcome = messages.ERROR, "It has just been deleted."
            outcomes[outcome].append(row)
        if len(refusals) == len(rows) and any(form.field_for(name) for name in refusals[0].errors):
            form.show_refusal(refusals[0])
            return self._ask(rows, form)
        for (level, words), some in outcomes.items():
            messages.add_message(request, level, f"{_names(some)}: {words}")
        return redirect(self.way_back())

    def way_back(self) -> str:
        if "pk" in self.kwargs:
            return self.section.url(self.home, self.kwargs["pk"])
        filters = urlencode(parse_qsl(self.request.GET.get("list", "")))
        return self.section.home() + (filters and f"?{filters}")

    def _rows(self) -> list[Any]:
        rows = visible(self.section.model.objects.defer("target_json"), self.user)
        if "pk" in self.kwargs:
            return [rows.get(pk=self.kwargs["pk"])]
        ids = {int(text) for text in self.request.GET.getlist("id") if text.isdecimal() and len(text) < 19}
        plural = self.section.opts.verbose_name_plural
        if not 0 < len(ids) <= MOST_AT_ONCE:
            messages.warning(self.request, f"Select from 1 to {MOST_AT_ONCE} {plural} first.")
            return []
        found = list(rows.filter(pk__in=ids).order_by("pk"))
        if len(found) < len(ids):
            messages.warning(
                self.request, f"{len(ids) - len(found)} of the selected {plural} were not found."
            )
        return found

    def _ask(self, rows: list[Any], form: ConsoleForm) -> HttpResponse:
        what = rows[0] if len(rows) == 1 else f"{len(rows)} {self.section.opts.verbose_name_plural}"
        return self.show(
            "action", f"{self.verb}: {what}", action=self, rows=rows, form=form, back=self.way_back()
        )


def _names(rows: list[Any]) -> str:
    names = ", ".join(Truncator(str(row)).chars(60) for row in rows[:_MOST_NAMED])
    return names if len(rows) <= _MOST_NAMED else f"{names} and {len(rows) - _MOST_NAMED} more"
