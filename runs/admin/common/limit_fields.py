"""The form fields for `max_running` and `max_per_second`, of a queue, a team's quota or a job's limit."""

from typing import Any

from django import forms

from runs.admin.common.forms import ConsoleForm
from runs.formats.validation import int_if_whole
from runs.limits.settings import LIMIT_NUMBERS
from runs.models.limits import StoredLimitModel

_COLUMNS: dict[str, Any] = {field.name: field for field in StoredLimitModel._meta.fields}


def number_field(name: str) -> forms.Field:
    """Return the field for one of the two numbers, with the model's label and help."""
    column = _COLUMNS[name]
    example = " 0.1 is one every ten seconds." if name == "max_per_second" else ""
    help_text = f"{column.help_text}{example} Empty for no limit."
    # The operation checks the range, and its error gives both ends.
    field: forms.Field = column.formfield(min_value=None, help_text=help_text)
    return field


def reword_for_form(message: str) -> str:
    return message.replace("or null", "or leave it empty")


class StoredLimitForm(ConsoleForm):
    max_running = number_field("max_running")
    max_per_second = number_field("max_per_second")

    def reword_error(self, path: str, message: str) -> str:
        return reword_for_form(message)


def numbers_initial(limits: StoredLimitModel) -> dict[str, Any]:
    return {name: (number := getattr(limits, name)) and int_if_whole(number) for name in LIMIT_NUMBERS}
