"""A snapshot of the stored state when a form was opened: a digest of each value, in one signed field."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from django import forms
from django.core import signing
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

_FIELD = "opened_on"
_SALT = "tickbook.submissions.state"
_WHOLE_MINUTE = re.compile(r"\A(\d{4}-\d\d-\d\dT\d\d:\d\d):00\Z")

# Each key is the name of a form's field, or a label for something that the form has no field for.
FormState = Mapping[str, object]


class HiddenValue(str):
    """A value in a FormState that is compared, but never shown."""


@dataclass(frozen=True)
class FormSnapshot:
    """Who opened which page, and the digests of the state that it showed."""

    user: str
    path: str
    digests: dict[str, str]

    @classmethod
    def of(cls, request: HttpRequest, state: FormState) -> Self:
        return cls(str(request.user.pk), request.path, {key: digest(value) for key, value in state.items()})

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self | None:
        """Return a submitted form's snapshot, or None if it is missing or its signature is wrong."""
        try:
            return cls(**signing.Signer(salt=_SALT).unsign_object(data.get(_FIELD, "")))
        except signing.BadSignature:
            return None

    def signed(self) -> str:
        return signing.Signer(salt=_SALT).sign_object(asdict(self))


def sent_by_form(request: HttpRequest) -> bool:
    """Return whether a rendered form sent this. A script that passes CSRF by a header opened no form."""
    return request.method == "POST" and "csrfmiddlewaretoken" in request.POST


def initial_values(form: forms.BaseForm) -> dict[str, object]:
    """Return the state that an edit form shows: the initial value of each of its fields."""
    return {
        name: field.prepare_value(form.get_initial_for_field(field, name))
        for name, field in form.fields.items()
        if not field.disabled
    }


def digest(value: object) -> str:
    text = normalize(value).encode(errors="backslashreplace")
    return salted_hmac(_SALT, text, algorithm="sha256").hexdigest()[:16]


def normalize(value: object) -> str:
    """Return a text that is the same for a stored value and for what a browser sends back unchanged."""
    if value is None or isinstance(value, bool):
        return "on" if value else ""
    if isinstance(value, list | tuple | set | frozenset):
        return "\n".join(sorted(map(normalize, value)))
    # A browser rewrites line breaks, and its time picker leaves out zero seconds.
    return _WHOLE_MINUTE.sub(r"\1", re.sub(r"\r\n?", "\n", str(value)))
