"""System checks that name what a project lacks for Tickbook. docs/django.md lists them."""

from importlib import import_module

from django.core import checks

from runs.checks.database import check_database, check_database_options
from runs.checks.project import check_logins, check_templates, check_user_model
from runs.checks.settings import check_settings
from runs.targets import task_frameworks

# The checks that schedulers and workers run as they start. None of them imports the URLconf.
LOOP_TAG = "tickbook_loops"


def register() -> None:
    import_module(f"{task_frameworks.DEFAULT}.checks")  # They check the backend, but only once imported.
    for check in (check_settings, check_database):
        checks.register(check, "tickbook", LOOP_TAG)
    for check in (check_templates, check_user_model, check_database_options):
        checks.register(check, "tickbook")
    checks.register(check_logins, "tickbook", deploy=True)
