"""TICKBOOK_TEAM_TASKS: the Python tasks that a team may name without the permission for all of them."""

from functools import lru_cache

from runs.conf import conf
from runs.targets import task_catalog


def is_allowed(team: str, task: str) -> bool:
    """Return whether the setting lists the task for the team, by its path or by a `module.*` pattern."""
    patterns = set(conf.team_tasks.get(team, ()))  # If it were a string, `in` would match part of a name.
    if task in patterns:
        return True
    prefixes = tuple(pattern.removesuffix("*") for pattern in patterns if pattern.endswith(".*"))
    if not task.startswith(prefixes):
        return False
    # An allowed module may import another module's task to enqueue it. That must not allow the task.
    return f"{_defining_module(task, tuple(conf.task_modules))}.".startswith(prefixes)


@lru_cache(maxsize=4096)
def _defining_module(task: str, task_modules: tuple[str, ...]) -> str:
    """Return the module that defines the task, or "" if this process cannot import it."""
    try:
        return str(task_catalog.load_task(task, task_modules).func.__module__)
    except (Exception, SystemExit):
        return ""
