"""Which Python functions may be targets: those declared with `@task` in an allowed module."""

import logging
from collections.abc import Collection
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any

from django.apps import apps

from runs.conf import conf
from runs.targets import task_frameworks

logger = logging.getLogger(__name__)


class NotATask(Exception):
    """The path names nothing that may be run."""


class NoSuchTask(NotATask):
    """This process has no such app, listed module or name. One with newer code may have it."""


def validation_error(path: str) -> str | None:
    """Why a job may not name this task; None if it may.

    A task in an allowed module that this process cannot import gets the benefit of the doubt: workers may
    have code or libraries that the web process lacks, and they check again before they run it.
    """
    return _problem(path, tuple(conf.task_modules))


def load_task(path: str, listed: Collection[str]) -> Any:
    """The Task at this path, given the listed modules. Raises NotATask, or whatever the import raises."""
    return _task_in(_import_allowed(path.rpartition(".")[0], listed), path, listed)


def is_missing(path: str, error: BaseException) -> bool:
    """Tell whether `load_task` raised this because the task does not exist here, and not because it is broken."""
    if isinstance(error, ModuleNotFoundError):
        return path.startswith(f"{error.name}.")
    return isinstance(error, NoSuchTask)


def import_path(task: Any) -> str:
    """Where workers will find this Task: in its module, or in a package that gathers it. Raises NotATask."""
    return _path_of(task.func, tuple(conf.task_modules))


@lru_cache(maxsize=4096)
def _path_of(function: Any, listed: tuple[str, ...]) -> str:
    module, refusals = function.__module__, []
    while module:
        path = f"{module}.{function.__qualname__}"
        try:
            if load_task(path, listed).func is function:
                return path
            raise NotATask(f"{path} is another task. Give each function a name of its own.")
        except NotATask as refusal:
            refusals.append(refusal)
        module = module.rpartition(".")[0]
    raise refusals[0]


@lru_cache(maxsize=4096)
def _problem(path: str, listed: tuple[str, ...]) -> str | None:
    try:
        if module := _import_if_possible(path.rpartition(".")[0], listed):
            _task_in(module, path, listed)
    except NotATask as refusal:
        return str(refusal)
    return None


@cache  # Python does not remember a failed import. Refusals raise, so only allowed names are kept.
def _import_if_possible(name: str, listed: tuple[str, ...]) -> ModuleType | None:
    try:
        return _import_allowed(name, listed)
    except NotATask:
        raise
    except (Exception, SystemExit) as error:
        logger.warning("Tasks in %s are accepted unchecked, as it cannot be imported here: %r", name, error)
        return None


def _import_allowed(name: str, listed: Collection[str]) -> ModuleType:
    if not _is_allowed(name, listed):
        raise NoSuchTask(
            f"The module {name} is not allowed. Add it to TICKBOOK_TASK_MODULES, "
            "or move the task to an installed app's tasks.py."
        )
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name == name and name not in listed:
            raise NoSuchTask(f"The app {name.removesuffix('.tasks')} has no tasks.py.") from None
        raise


def _is_allowed(name: str, listed: Collection[str]) -> bool:
    return name in listed or (name.endswith(".tasks") and apps.is_installed(name.removesuffix(".tasks")))


def _task_in(module: ModuleType, path: str, listed: Collection[str]) -> Any:
    name = path.rpartition(".")[2]
    task = vars(module).get(name)
    if task is None:
        raise NoSuchTask(f"The module {module.__name__} has no task named {name}.")
    if task_frameworks.for_task(task) is None:
        raise NotATask(f"{path} is not a task. Declare it with the Tasks framework's @task.")
    # A package may gather its own modules' tasks, but importing a stranger's does not open it.
    home = task.func.__module__
    if not (_is_allowed(home, listed) or home.startswith(f"{module.__name__}.")):
        raise NotATask(
            f"{path} is declared in {home}, which is not allowed. Add that to TICKBOOK_TASK_MODULES."
        )
    return task
