"""A form field for a time in the job's zone. It stays naive, and the operations convert it."""

import re
from datetime import datetime, tzinfo
from typing import Any

from django import forms
from rest_framework.exceptions import ValidationError as ApiValidationError

from runs.formats.validation import TimestampField

_FITS_PICKER = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d)?)?")


def local_time_text(instant: datetime | None, zone: tzinfo) -> str:
    """Return the local time in ISO format. In a repeated hour it keeps its offset, to stay unambiguous."""
    if instant is None:
        return ""
    local = instant.astimezone(zone)
    repeated = local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset()
    return (local if repeated else local.replace(tzinfo=None)).isoformat()


class LocalTimeInput(forms.TextInput):
    """The browser's time picker, or a text box for a time with an offset or microseconds."""

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        context = super().get_context(name, value, attrs)
        widget = context["widget"]
        # A refused time gets a text box too, since the user may have to add an offset.
        if _FITS_PICKER.fullmatch(value or "") and not (value and widget["attrs"].get("aria-invalid")):
            widget["type"] = "datetime-local"
            widget["attrs"] |= {"step": 1, "max": "9999-12-31T23:59:59"}
        return context


class LocalTimeField(forms.Field):
    widget = LocalTimeInput

    def to_python(self, value: Any) -> datetime | None:
        if not value or not value.strip():
            return None
        try:
            return TimestampField().to_internal_value(value)
        except ApiValidationError:
            raise forms.ValidationError("Give a date and a time, such as 2027-01-31 09:00.") from None
