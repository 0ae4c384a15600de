"""What Tickbook needs of a project's settings, templates and users."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.checks import CheckMessage, Error
from django.template import TemplateDoesNotExist, loader

from runs.conf import DEFAULTS

_ADMIN = "django.contrib.admin"


def check_settings(**_: Any) -> list[CheckMessage]:
    found: list[CheckMessage] = [Error(why, id="tickbook.E009") for why in _mistyped()]
    if not settings.USE_TZ:
        hint = "Set USE_TZ = True. TIME_ZONE may be anything."
        found.append(Error("Tickbook needs aware datetimes.", hint=hint, id="tickbook.E002"))
    return found


def check_templates(**_: Any) -> list[CheckMessage]:
    try:
        if apps.is_installed(_ADMIN):
            loader.get_template("tickbook/refusal.html")
    except TemplateDoesNotExist:
        hint = "Set APP_DIRS in TEMPLATES, or add the loader django.template.loaders.app_directories.Loader."
        return [Error("The templates of Tickbook's console are not found.", hint=hint, id="tickbook.E003")]
    return []


def check_user_model(**_: Any) -> list[CheckMessage]:
    users = get_user_model()
    needed = ("groups", "user_permissions", "is_superuser")
    if missing := [name for name in needed if not hasattr(users, name)]:
        why = f"Tickbook's teams and roles need the user model to have {', '.join(missing)}."
        hint = "Derive it from django.contrib.auth.models.PermissionsMixin."
        return [Error(why, hint=hint, obj=users, id="tickbook.E004")]
    return []


def _mistyped() -> Iterator[str]:
    """Another project's settings are Python, and nothing has parsed them."""
    for name, default in DEFAULTS.items():
        value = getattr(settings, name, default)
        if isinstance(default, int | float):
            least = 3 if name == "TICKBOOK_LEASE_SECONDS" else 0
            if not (isinstance(value, int | float) and value >= least):
                yield f"{name} must be a number, {least} or more."
        elif isinstance(default, list | dict | str):
            kinds = (list, tuple) if isinstance(default, list) else type(default)
            if not isinstance(value, kinds):
                yield f"{name} must be a {type(default).__name__}."
