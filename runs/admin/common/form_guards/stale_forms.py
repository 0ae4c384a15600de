"""Detects a stale form, and shows a form again with what was typed into it."""

from collections.abc import Collection
from copy import copy
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest, QueryDict
from django.utils.text import Truncator

from runs.admin.common.form_guards import drafts
from runs.admin.common.form_guards.snapshots import (
    FormSnapshot,
    FormState,
    HiddenValue,
    as_sent,
    digest,
    sent_by_form,
)


class Difference(NamedTuple):
    label: str
    stored: str  # empty if it is not to be shown
    overridden: bool  # The user changed it too, and the form holds their value.


class StaleFormCheck:
    """Compares a request's form with the present state.

    Hand `request` to the view. For a stale form it is a GET, so the view draws its form and does no work.
    Then `context()` puts the typed values into that form.
    """

    def __init__(self, request: HttpRequest, state: FormState, write_only: Collection[str]) -> None:
        self.request, self._state, self._write_only = request, state, write_only
        self._present = FormSnapshot.of(request, state)
        self._draft = drafts.find(request) if request.method == "GET" else None
        sent = request.POST if sent_by_form(request) else self._draft
        opened = None if sent is None else FormSnapshot.read(sent)
        self._opened = opened.digests if opened else {}
        # A button on another page, such as Run now, was not opened on this page's state.
        comparable = sent is not None and (opened is None or opened.path == request.path)
        self._changed = [
            key for key, now in self._present.digests.items() if comparable and now != self._opened.get(key)
        ]
        self._typed = sent if self._changed else self._draft
        if self._changed:
            self.request = copy(request)
            self.request.method, self.request.POST = "GET", QueryDict()

    def context(self, form: forms.BaseForm | None, subject: object) -> dict[str, Any]:
        """Prepare the page's form, and return what `parts/guard.html` needs. The subject is as in "job"."""
        fields = form.fields if form else {}
        if self._state:
            # After Back, a browser would put its old values beside the new page's state.
            for field in fields.values():
                field.widget.attrs.setdefault("autocomplete", "off")
        context: dict[str, Any] = {"opened_on": self._present.signed()}
        if (typed := self._typed) is None:
            return context
        restored = self._restore(form, typed) if form else {}
        context["unsaved"] = {
            "subject": subject,
            "login_ended": self._draft is not None,
            "stale": bool(self._changed),
            "has_fields": bool(fields),
            "differences": [
                Difference(
                    str(form[key].label) if form and key in fields else key,
                    _shown(self._state[key], fields.get(key)),
                    key in restored,
                )
                for key in self._changed
                if key not in restored or as_sent(restored[key]) != as_sent(self._state[key])
            ],
            "to_retype": [
                form[name].label for name in self._write_only if form and name in fields and typed.get(name)
            ],
        }
        return context

    def _restore(self, form: forms.BaseForm, typed: QueryDict) -> dict[str, object]:
        """Fill in the fields that the user changed, and return them. The others keep what is stored now."""
        unused = form.unused_fields(typed) if hasattr(form, "unused_fields") else ()
        sent = {}
        for name, field in form.fields.items():
            if field.disabled or name in unused or name in self._write_only:
                continue
            if not field.widget.value_omitted_from_data(typed, {}, name):
                sent[name] = field.widget.value_from_datadict(typed, {}, name)
        restored = {name: value for name, value in sent.items() if digest(value) != self._opened.get(name)}
        # Under the other person's kind of schedule or target, the user's edit would be hidden and dropped.
        for chooser, fields in form.kinds() if hasattr(form, "kinds") else ():
            own = fields.get(sent.get(chooser), ())
            if chooser in self._changed and restored.keys() & own:
                restored |= {name: sent[name] for name in (chooser, *own) if name in sent}
        form.initial = {**form.initial, **restored}
        return restored


def _shown(value: object, field: forms.Field | None) -> str:
    if isinstance(value, HiddenValue):
        return ""
    if isinstance(field, forms.BooleanField):
        return "ticked" if value else "not ticked"
    labels = {str(choice): str(label) for choice, label in getattr(field, "choices", ())}
    parts = map(as_sent, value if isinstance(value, list | tuple) else [value])
    return Truncator(", ".join(labels.get(part, part) for part in parts)).chars(200) or "empty"
