"""The two Tasks frameworks, `django.tasks` and django-tasks, under one set of names.

Django 6 can have both in one project. Each has classes, signals and exceptions of its own, and a task
keeps to those of the one that declared it.
"""

import logging
import sys
from functools import cache
from importlib import import_module
from typing import Any

import django

DEFAULT = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
_NAMES = ("django.tasks", "django_tasks")


class Framework:
    def __init__(self, name: str) -> None:
        def part(module: str) -> Any:
            return import_module(f"{name}.{module}")

        self.base, self.signals, errors = part("base"), part("signals"), part("exceptions")
        self.backends = import_module(name).task_backends
        self.BaseTaskBackend = part("backends.base").BaseTaskBackend
        self.TaskResultDoesNotExist: type[Exception] = errors.TaskResultDoesNotExist
        self.InvalidTask: type[Exception] = getattr(errors, "InvalidTask", None) or errors.InvalidTaskError
        self.normalize_json = self.base.normalize_json
        self.logger = logging.getLogger(name)
        self._logging = {id(self.signals.log_task_started), id(self.signals.log_task_finished)}

    def has_listeners(self) -> bool:
        """Whether anyone has asked to hear of each start and finish.

        The framework's own receivers are always connected, and only log. They count if their logger was
        given a level for that: Django's defaults let every INFO record through, to handlers that drop it.
        """
        for signal in (self.signals.task_started, self.signals.task_finished):
            for entry in signal.receivers:
                if entry[0][0] not in self._logging:
                    return True
        return 0 < self.logger.level <= logging.INFO


@cache
def by_name(name: str) -> Framework:
    return Framework(name)


def imported() -> list[Framework]:
    """One that was never imported has declared nothing."""
    return [by_name(name) for name in _NAMES if f"{name}.base" in sys.modules]


def for_task(task: object) -> Framework | None:
    """None if it is no Task."""
    return next((framework for framework in imported() if isinstance(task, framework.base.Task)), None)
