"""Forms in which a choice, such as the kind of target, decides which other fields count."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django import forms

from runs.admin.common.forms import ConsoleForm


class ConditionalForm(ConsoleForm):
    def kinds(self) -> Iterator[tuple[str, Mapping[str, Sequence[str]]]]:
        """Each choosing field, with the fields that belong to each of its choices."""
        yield from ()

    def clean(self) -> dict[str, Any]:
        for name in self.unused_fields(self.cleaned_data):
            self.errors.pop(name, None)
            self.cleaned_data.pop(name, None)
        return self.cleaned_data

    def unused_fields(self, values: Mapping[str, Any]) -> set[str]:
        """Return the fields that belong only to choices that these values do not make."""
        unused: set[str] = set()
        for chooser, fields in self.kinds():
            chosen = fields.get(values.get(chooser, ""), ())
            unused |= {name for some in fields.values() for name in some}.difference(chosen)
        return unused


def code_input(placeholder: str = "") -> forms.TextInput:
    return forms.TextInput(_CODE | {"placeholder": placeholder})


def code_textarea(rows: int, placeholder: str = "") -> forms.Textarea:
    return forms.Textarea(_CODE | {"rows": rows, "placeholder": placeholder})


_CODE: dict[str, Any] = {
    "class": "code",
    "spellcheck": "false",
    "autocapitalize": "off",
    "autocomplete": "off",
}
