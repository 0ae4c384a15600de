"""One page for each thing that can be done to rows. GET asks and POST acts, alike for one row or many."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlencode

from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import Truncator

from runs.access.callers import Caller, visible_to
from runs.admin.common.form_guards.snapshots import FormState
from runs.admin.common.forms import ConsoleForm
from runs.admin.common.pages import Page, Route
from runs.db.transactions import bounded_atomic, lock
from runs.errors import Conflict, Refused

MAX_SELECTED = 200
_MOST_NAMED = 5


class WarningText(str):
    """What came of an action that was accepted, but did not have the effect that was meant."""


class Action(Page):
    needs = "change"
    slug: ClassVar[str]
    verb: str
    explanation: str
    dangerous = False
    home = "change"  # the name of a row's own page
    _checked: Mapping[Any, FormState] = {}  # each row's state when the form was found to be fresh

    def perform(self, caller: Caller, row: Any, answers: dict[str, Any]) -> str:
        """Call the operation, and say in a few words what came of it."""
        raise NotImplementedError

    def form(self, rows: list[Any], data: Any) -> ConsoleForm:
        return ConsoleForm(data)

    def state_of(self, row: Any) -> FormState:
        """Return what the action would overwrite in this row, if a form opened before a change is to fail."""
        return {}

    def state(self) -> FormState:
        self._checked = {row: self.state_of(row) for row in self.selected()}
        if "pk" in self.kwargs:
            return next(iter(self._checked.values()))
        return {
            f"{row} ({row.pk}): {key}": value
            for row, state in self._checked.items()
            for key, value in state.items()
        }

    @property
    def atomic(self) -> bool:
        """Return False in bulk, where one transaction would hold every row's lock until the last is done."""
        return "pk" in self.kwargs

    def lock(self) -> None:
        if "pk" in self.kwargs:  # In bulk, `_perform_if_unchanged` locks each row in its turn.
            lock(self.section.model.objects.filter(pk=self.kwargs["pk"]).values_list("pk"))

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
                # In bulk each is its own transaction, at its own time.
                words = self._perform_if_unchanged(row, form.cleaned_data)
                outcome = messages.WARNING if isinstance(words, WarningText) else messages.SUCCESS, words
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
            most = _MOST_NAMED if level == messages.SUCCESS else len(some)
            messages.add_message(request, level, f"{_names(some, most)}: {words}")
        return redirect(self.way_back())

    def way_back(self) -> str:
        if "pk" in self.kwargs:
            return self.section.url(self.home, self.kwargs["pk"])
        filters = urlencode(parse_qsl(self.request.GET.get("list", "")))
        return self.section.home() + (filters and f"?{filters}")

    def selected(self) -> list[Any]:
        """Read the rows that the address names. There are none if it names too many."""
        if "pk" in self.kwargs:
            return [self._visible().get(pk=self.kwargs["pk"])]
        ids = self._ids()
        return list(self._visible().filter(pk__in=ids).order_by("pk")) if len(ids) <= MAX_SELECTED else []

    def _visible(self) -> Any:
        return visible_to(self.section.model.objects.defer("target_json"), self.user)

    def _ids(self) -> set[int]:
        return {int(text) for text in self.request.GET.getlist("id") if text.isdecimal() and len(text) < 19}

    def _perform_if_unchanged(self, row: Any, answers: dict[str, Any]) -> str:
        if self.atomic or not (checked := self._checked.get(row)):
            return self.perform(Caller.of(self.user), row, answers)
        with bounded_atomic(idle_timeout_seconds=30):
            lock(self.section.model.objects.filter(pk=row.pk).values_list("pk"))
            row = self._visible().get(pk=row.pk)
            if self.state_of(row) != checked:
                raise Conflict({"detail": "Someone else has just changed it, so it was left as it is."})
            return self.perform(Caller.of(self.user), row, answers)

    def _rows(self) -> list[Any]:
        found = self.selected()
        if "pk" in self.kwargs:
            return found
        ids, plural = self._ids(), self.section.opts.verbose_name_plural
        if not 0 < len(ids) <= MAX_SELECTED:
            messages.warning(self.request, f"Select from 1 to {MAX_SELECTED} {plural} first.")
            return []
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


def _names(rows: list[Any], most: int) -> str:
    names = ", ".join(Truncator(str(row)).chars(60) for row in rows[:most])
    return names if len(rows) <= most else f"{names} and {len(rows) - most} more"
