"""Times are typed as the job's clocks show them. The operations read them in its zone."""

import re
from datetime import datetime, tzinfo
from typing import Any

from django import forms
from rest_framework.exceptions import ValidationError as ApiValidationError

from runs.formats.validation import TimestampField

_PLAIN = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d)?)?")


def local_time_text(instant: datetime | None, zone: tzinfo) -> str:
    """Loses nothing: a time in a repeated hour keeps its offset."""
    if instant is None:
        return ""
    local = instant.astimezone(zone)
    repeated = local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset()
    return (local if repeated else local.replace(tzinfo=None)).isoformat()


class LocalTimeInput(forms.TextInput):
    """The browser's picker holds no offset and no microseconds, so it gives way to text where they matter."""

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        context = super().get_context(name, value, attrs)
        widget = context["widget"]
        # A time that was refused may need an offset.
        if _PLAIN.fullmatch(value or "") and not (value and widget["attrs"].get("aria-invalid")):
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
