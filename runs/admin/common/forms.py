"""Forms only gather input. The operations judge it, and a form shows what they refused."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.http import HttpRequest

from runs.errors import Refused

MAX_ID = 2**63 - 1


class ConsoleForm(forms.Form):
    # The form's field for a field of an operation, where their names differ.
    error_fields: Mapping[str, str] = {}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    def show_refusal(self, refusal: Refused) -> None:
        for path, message in refusal.flat():
            self.add_error(self.field_for(path), self.describe(path, message))

    def describe(self, path: str, message: str) -> str:
        """An operation's message, in words that suit this form."""
        return message

    def field_for(self, path: str) -> str | None:
        """The visible field that a path such as `target.url` or `depends_on.0` is about."""
        while path:
            name = self.error_fields.get(path, path)
            if name in self.fields and not self.fields[name].widget.is_hidden:
                return name
            path = path.rpartition(".")[0]
        return None


class FilterForm(ConsoleForm):
    """A list's query string."""

    before = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID, widget=forms.HiddenInput)


def cursor(request: HttpRequest) -> int | None:
    """The `before` of a list that has no filters. One that makes no sense gives the first page."""
    form = FilterForm(request.GET)
    return form.cleaned_data["before"] if form.is_valid() else None


def choice_filter(choices: Any) -> forms.ChoiceField:
    return forms.ChoiceField(required=False, choices=[("", "Any"), *choices])
