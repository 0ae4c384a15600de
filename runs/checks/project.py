"""Check a project's templates, user model and login throttling."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.contrib.auth import get_user_model
from django.core.checks import CheckMessage, Error, Warning
from django.template import TemplateDoesNotExist, loader

_ADMIN = "django.contrib.admin"


def check_templates(**_: Any) -> Iterator[CheckMessage]:
    try:
        if apps.is_installed(_ADMIN):
            loader.get_template("tickbook/base.html")
    except TemplateDoesNotExist:
        hint = "Set APP_DIRS in TEMPLATES, or add the loader django.template.loaders.app_directories.Loader."
        yield Error("The templates of Tickbook's console are not found.", hint=hint, id="tickbook.E003")


def check_user_model(**_: Any) -> Iterator[CheckMessage]:
    user_model = get_user_model()
    needed = ("groups", "user_permissions", "is_superuser")
    if missing := [name for name in needed if not hasattr(user_model, name)]:
        text = f"Tickbook's teams and roles need the user model to have {', '.join(missing)}."
        hint = "Derive it from django.contrib.auth.models.PermissionsMixin."
        yield Error(text, hint=hint, obj=user_model, id="tickbook.E004")


def check_logins(**_: Any) -> Iterator[CheckMessage]:
    if not apps.is_installed(_ADMIN) or any(map(apps.is_installed, ("axes", "defender"))):
        return
    text = (
        "Nothing seems to limit failed logins, and a superuser can run commands through Tickbook's console."
    )
    hint = "Set up django-axes, which is installed with Tickbook. If you limit them otherwise, silence this."
    yield Warning(text, hint=hint, id="tickbook.W003")
