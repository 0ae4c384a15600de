"""The job form's section for the job's `limit`. Each part is a field with the name of its column."""

from typing import Any

from django import forms

from jobs.admin.jobs.form.base import ConditionalForm, code_input
from runs.admin.common.limit_fields import number_field, reword_for_form
from runs.limits.settings import LIMIT_COLUMNS, LIMIT_KEY_HELP


class LimitForm(ConditionalForm):
    limit_key = forms.CharField(required=False, widget=code_input(), help_text=LIMIT_KEY_HELP)
    limit_max_running = number_field("max_running")
    limit_max_per_second = number_field("max_per_second")

    error_fields = {f"limit.{name}": column for name, column in LIMIT_COLUMNS.items()}

    @property
    def limit_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in LIMIT_COLUMNS.values()]

    @property
    def shows_limit(self) -> bool:
        return any(field.errors or field.value() for field in self.limit_fields)

    def clean(self) -> dict[str, Any]:
        numbers = [field.value() not in (None, "") for field in self.limit_fields[1:]]
        if any(numbers) and not self.cleaned_data.get("limit_key") and "limit_key" not in self.errors:
            self.add_error("limit_key", "Give a key, or empty the numbers.")
        elif self.cleaned_data.get("limit_key") and not any(numbers):
            self.add_error("limit_max_running", "Give one of the two numbers or both, or empty the key.")
        return super().clean()

    def reword_error(self, path: str, message: str) -> str:
        return reword_for_form(message) if path.startswith("limit.") else super().reword_error(path, message)

    def limit_definition(self) -> dict[str, Any]:
        """Return the definition's `limit`, or nothing if the form was sent without this section."""
        limit = {name: self.cleaned_data[column] for name, column in LIMIT_COLUMNS.items()}
        return {"limit": limit if limit["key"] else None} if "limit_key" in self.data else {}
