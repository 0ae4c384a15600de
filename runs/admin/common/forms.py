"""Base forms. A form only collects input: an operation validates it, and the form shows its errors."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import HttpRequest

from runs.errors import Refused

MAX_ID = 2**63 - 1


class ConsoleForm(forms.Form):
    # Maps a field of an operation to the form field that shows its errors, where their names differ.
    error_fields: Mapping[str, str] = {}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    def show_refusal(self, refusal: Refused) -> None:
        for path, message in refusal.flat():
            self.add_error(self.field_for(path), self.describe(path, message))

    def describe(self, path: str, message: str) -> str:
        """Return an operation's error message, reworded for this form if need be."""
        return message

    def field_for(self, path: str) -> str | None:
        """Return the visible field for an error's path, such as `target.url` or `depends_on.0`."""
        while path:
            name = self.error_fields.get(path, path)
            if name in self.fields and not self.fields[name].widget.is_hidden:
                return name
            path = path.rpartition(".")[0]
        return None


class FilterForm(ConsoleForm):
    """The query string of a list page. `before` is the id that the page starts below."""

    before = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID, widget=forms.HiddenInput)


def page_cursor(request: HttpRequest) -> int | None:
    """Return the `before` parameter, or None (the first page) if it is missing or invalid."""
    form = FilterForm(request.GET)
    return form.cleaned_data["before"] if form.is_valid() else None


def choice_filter(choices: Any) -> forms.ChoiceField:
    return forms.ChoiceField(required=False, choices=[("", "Any"), *choices])


def job_filter() -> forms.IntegerField:
    return forms.IntegerField(label="Job id", required=False, min_value=1, max_value=MAX_ID)


def refusal_text(refusal: Refused) -> str:
    """Return a refusal's messages as one text, without the names of their fields."""
    return " ".join(message for _, message in refusal.flat())
