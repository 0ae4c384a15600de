"""System checks that name what a project lacks for Tickbook. docs/django.md lists them."""

from importlib import import_module

from django.core import checks

from runs import frameworks
from runs.checks.database import check_database
from runs.checks.project import check_templates, check_user_model
from runs.checks.settings import check_settings


def register() -> None:
    import_module(f"{frameworks.USUAL}.checks")  # They check the backend, but only once imported.
    for check in (check_settings, check_templates, check_user_model, check_database):
        checks.register(check, "tickbook")
