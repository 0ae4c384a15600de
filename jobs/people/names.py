"""Validates the name of an account or a team."""

from typing import Any

from django.core.exceptions import ValidationError

from runs.errors import Invalid


def validate_name(model: Any, field: str, name: str, noun: str) -> None:
    """Raise Invalid unless the name suits the model's field. `noun` is "a team" or "an account"."""
    try:
        if name != name.strip() or not name.isprintable():
            raise ValidationError("Use printable characters, with no space at either end.")
        model._meta.get_field(field).clean(name, None)
    except ValidationError as error:
        reason = " ".join(error.messages)
        raise Invalid({"name": f"{name[:200]!a} cannot be the name of {noun}. {reason}"}) from None
