"""Detects a stale form, and shows a form again with what was typed into it."""

from collections.abc import Collection
from copy import copy
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest, QueryDict
from django.utils.text import Truncator

from runs.admin.common.form_guards import expired_logins, snapshots
from runs.admin.common.form_guards.snapshots import FormSnapshot, FormState, HiddenValue, digest, normalize


class Difference(NamedTuple):
    """A value that someone else changed after the form was opened."""

    label: str
    stored: str  # This is empty for a HiddenValue.
    overridden: bool  # The user changed it too, and the form holds their value.


class StaleFormCheck:
    """Compares the snapshot in a submitted form with the state that is stored now.

    Pass `self.request` to the view. For a stale form it is a GET, so the view only renders its form.
    Then `context()` puts the typed values into that form.
    """

    def __init__(self, request: HttpRequest, state: FormState, write_only: Collection[str]) -> None:
        self.request, self._state, self._write_only = request, state, write_only
        self._current = FormSnapshot.of(request, state)
        self._draft = expired_logins.find_draft(request) if request.method == "GET" else None
        sent = request.POST if snapshots.sent_by_form(request) else self._draft
        snapshot = None if sent is None else FormSnapshot.read(sent)
        self._old_digests = snapshot.digests if snapshot else {}
        # A button on another page, such as Run now, was not opened on this page's state.
        comparable = sent is not None and (snapshot is None or snapshot.path == request.path)
        compared = self._current.digests if comparable else {}
        self._changed = [key for key in compared if compared[key] != self._old_digests.get(key)]
        self._typed = sent if self._changed else self._draft
        if self._changed:
            self.request = copy(request)
            self.request.method, self.request.POST = "GET", QueryDict()

    def context(self, form: forms.BaseForm | None, object_name: object) -> dict[str, Any]:
        """Prepare the page's form, and return the context for `parts/guard.html`."""
        fields = form.fields if form else {}
        if self._state:
            # After Back, a browser would put its old values beside the new page's state.
            for field in fields.values():
                field.widget.attrs.setdefault("autocomplete", "off")
        context: dict[str, Any] = {"opened_on": self._current.signed()}
        if (typed := self._typed) is None:
            return context
        restored = self._restore(form, typed) if form else {}
        context["unsaved"] = {
            "object_name": object_name,
            "login_ended": self._draft is not None,
            "stale": bool(self._changed),
            "has_fields": bool(fields),
            "differences": [
                Difference(
                    str(form[key].label) if form and key in fields else key,
                    _display(self._state[key], fields.get(key)),
                    key in restored,
                )
                for key in self._changed
                if key not in restored or normalize(restored[key]) != normalize(self._state[key])
            ],
            "to_retype": [
                form[name].label for name in self._write_only if form and name in fields and typed.get(name)
            ],
        }
        return context

    def _restore(self, form: forms.BaseForm, typed: QueryDict) -> dict[str, object]:
        """Fill in the fields that the user changed, and return them. The others keep what is stored now."""
        # The job form has `unused_fields` and `kinds`, since its choices decide which fields apply.
        unused = form.unused_fields(typed) if hasattr(form, "unused_fields") else ()
        sent = {}
        for name, field in form.fields.items():
            if field.disabled or name in unused or name in self._write_only:
                continue
            if not field.widget.value_omitted_from_data(typed, {}, name):
                sent[name] = field.widget.value_from_datadict(typed, {}, name)
        restored = {name: sent[name] for name in sent if digest(sent[name]) != self._old_digests.get(name)}
        # Under the other person's kind of schedule or target, the user's edit would be hidden and dropped.
        for selector, fields in form.kinds() if hasattr(form, "kinds") else ():
            dependent = fields.get(sent.get(selector), ())
            if selector in self._changed and restored.keys() & dependent:
                restored |= {name: sent[name] for name in (selector, *dependent) if name in sent}
        form.initial = {**form.initial, **restored}
        return restored


def _display(value: object, field: forms.Field | None) -> str:
    """Return a stored value as the warning about a stale form shows it."""
    if isinstance(value, HiddenValue):
        return ""
    if isinstance(field, forms.BooleanField):
        return "ticked" if value else "not ticked"
    labels = {str(choice): str(label) for choice, label in getattr(field, "choices", ())}
    parts = map(normalize, value if isinstance(value, list | tuple) else [value])
    return Truncator(", ".join(labels.get(part, part) for part in parts)).chars(200) or "empty"
