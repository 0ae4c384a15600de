"""The base form. A form only collects input: an operation validates it, and the form shows its errors."""

from collections.abc import Mapping

from django import forms

from runs.errors import Refused


class ConsoleForm(forms.Form):
    # Maps a field of an operation to the form field that shows its errors, where their names differ.
    error_fields: Mapping[str, str] = {}

    def show_refusal(self, refusal: Refused) -> None:
        for path, message in refusal.flat():
            self.add_error(self.field_for(path), self.reword_error(path, message))

    def reword_error(self, path: str, message: str) -> str:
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


def refusal_text(refusal: Refused) -> str:
    """Return a refusal's messages as one text, without the names of their fields."""
    return " ".join(message for _, message in refusal.flat())
