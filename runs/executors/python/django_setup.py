"""Sets Django up in a task process the way it was set up in the worker."""

import os
import pickle
import sys
import time
from importlib import import_module
from typing import NamedTuple

import django
from django.conf import ENVIRONMENT_VARIABLE, UserSettingsHolder, global_settings, settings
from django.core import mail
from django.db import connections

_CONFIGURATIONS = "configurations.importer"  # django-configurations, which manage.py installs


class SettingNotPortable(Exception):
    """An overridden setting cannot be sent to a task process, which would use the real value instead."""


class DjangoSetup(NamedTuple):
    argv: list[str]
    uses_configurations: bool
    database_names: dict[str, str]
    changed_settings: dict[str, bytes]  # pickled
    in_test: bool


def describe_worker() -> DjangoSetup:
    """Return how Django is set up in this process. Raise SettingNotPortable."""
    in_test = hasattr(mail, "outbox")  # Django's test runner and pytest-django both make it.
    return DjangoSetup(
        sys.argv,
        any(type(finder).__module__ == _CONFIGURATIONS for finder in sys.meta_path),
        # A test runner renames the databases in this process alone. Tasks must not reach the real ones.
        {alias: str(db["NAME"]) for alias, db in connections.settings.items() if db["NAME"]},
        # Otherwise the settings module is read anew, so that a reload finds its new values.
        _changed_settings() if in_test or ENVIRONMENT_VARIABLE not in os.environ else {},
        in_test,
    )


def apply(setup: DjangoSetup) -> None:
    """Set Django up in a task process."""
    sys.argv[:] = setup.argv
    if setup.uses_configurations:
        import_module(_CONFIGURATIONS).install()
    if ENVIRONMENT_VARIABLE not in os.environ:  # The worker's settings came from settings.configure().
        settings.configure()
    for name, value in setup.changed_settings.items():
        setattr(settings, name, pickle.loads(value))
    if "TIME_ZONE" in setup.changed_settings and settings.TIME_ZONE:
        os.environ["TZ"] = settings.TIME_ZONE
        time.tzset()
    for alias in setup.database_names.keys() & settings.DATABASES.keys():
        settings.DATABASES[alias]["NAME"] = setup.database_names[alias]
    if setup.in_test:
        mail.outbox = []
    django.setup()


def take_test_mail() -> bytes:
    """Empty this task process's outbox, and return its messages for `deliver_test_mail`."""
    messages, mail.outbox = mail.outbox, []
    return pickle.dumps(messages) if messages else b""


def deliver_test_mail(messages: bytes) -> None:
    mail.outbox.extend(pickle.loads(messages))


def _changed_settings() -> dict[str, bytes]:
    """Return the settings that differ from the settings module's, pickled."""
    base = current = vars(settings)["_wrapped"]  # Django has no public way to list the active overrides.
    overridden: set[str] = set()
    while isinstance(base, UserSettingsHolder):  # Each override_settings adds one.
        overridden |= vars(base).keys()
        base = base.default_settings
    module = sys.modules.get(getattr(base, "SETTINGS_MODULE", ""))
    original = vars(global_settings) | (vars(module) if module else {})
    changed = {}
    for name in filter(str.isupper, dir(current)):
        value = getattr(current, name)
        if name == "SETTINGS_MODULE" or (name in original and value is original[name]):
            continue
        try:
            changed[name] = pickle.dumps(value)
        except Exception as error:
            if name in overridden:  # Any other was set by an app, which will set it again.
                raise SettingNotPortable(f"The setting {name} cannot be pickled: {error}") from None
    return changed
