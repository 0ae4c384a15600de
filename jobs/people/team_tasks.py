"""TICKBOOK_TEAM_TASKS: the Python tasks that a team may name without the permission for all of them."""

from functools import lru_cache

from runs.conf import conf
from runs.targets import task_catalog


def is_allowed(team: str, task: str) -> bool:
    opened = set(conf.team_tasks.get(team, ()))  # In a string, `in` would find any part of a name.
    if task in opened:
        return True
    prefixes = tuple(pattern.removesuffix("*") for pattern in opened if pattern.endswith(".*"))
    # A module may import another's task in order to enqueue it, and that must not open it.
    return task.startswith(prefixes) and f"{_home(task, tuple(conf.task_modules))}.".startswith(prefixes)


@lru_cache(maxsize=4096)
def _home(task: str, listed: tuple[str, ...]) -> str:
    """The module that declares the task; empty if this process cannot tell."""
    try:
        return str(task_catalog.load_task(task, listed).func.__module__)
    except (Exception, SystemExit):
        return ""
