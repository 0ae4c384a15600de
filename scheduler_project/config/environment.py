"""Read settings from environment variables. An empty one counts as unset, and a bad one raises BadSetting."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from django.core.exceptions import ImproperlyConfigured

from runs.conf import SETTINGS
from scheduler_project.config import parsers

T = TypeVar("T")


class BadSetting(ImproperlyConfigured):
    def __init__(self, name: str, reason: object) -> None:
        super().__init__(f"{name}: {reason}")


def read(name: str, parse: Callable[[str], T], default: T) -> T:
    # django-environ would take a value that begins with "$", as a key may, for another variable's name.
    text = os.environ.get(name, "").strip()
    try:
        return parse(text) if text else default
    except ValueError as error:
        raise BadSetting(name, error) from None


def read_conf(name: str, parse: Callable[[str], Any] | None = None) -> Any:
    """Read a setting that runs.conf declares, with its default. A number needs no parser."""
    setting = SETTINGS[name]
    number = parsers.number(setting.minimum, setting.maximum, whole=isinstance(setting.default, int))
    return read(name, parse or number, setting.default)
