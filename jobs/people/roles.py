"""A role is a set of Django permissions, which an account has in each of its teams.

Queues and metrics belong to no team, so their permissions are global and are part of no role.
"""

from collections.abc import Iterable
from typing import Any

from django.contrib.auth.models import Permission
from django.db.models import Q, QuerySet

from runs.access import permissions
from runs.access.callers import teams_of
from runs.conf import conf

VIEW_JOB = "tickbook_jobs.view_job"
ADD_JOB = "tickbook_jobs.add_job"
CHANGE_JOB = "tickbook_jobs.change_job"
DELETE_JOB = "tickbook_jobs.delete_job"
USE_COMMAND = "tickbook_jobs.use_command_target"
USE_PYTHON = "tickbook_jobs.use_python_target"

_VIEWER = frozenset({VIEW_JOB, permissions.VIEW_RUN, permissions.VIEW_SECRET})
_OPERATOR = _VIEWER | {ADD_JOB, CHANGE_JOB, DELETE_JOB, permissions.CHANGE_RUN, permissions.CHANGE_SECRET}
_DEVELOPER = _OPERATOR | {USE_COMMAND, USE_PYTHON}

ROLES = {"viewer": _VIEWER, "operator": _OPERATOR, "developer": _DEVELOPER}
GLOBAL_PERMISSIONS = {
    permissions.VIEW_QUEUE: "See queues",
    permissions.CHANGE_QUEUE: "Pause and limit queues",
    permissions.VIEW_METRICS: "Read metrics",
}
APP_LABELS = ("tickbook_jobs", "tickbook_runs")


def permissions_named(names: Iterable[str]) -> QuerySet[Permission]:
    named = Q(pk__in=[])
    for app_label, codename in (name.split(".") for name in names):
        named |= Q(content_type__app_label=app_label, codename=codename)
    return Permission.objects.filter(named)


def may_use_python(user: Any) -> bool:
    """Return whether the user may use at least one Python task as a target."""
    if user.has_perm(USE_PYTHON):
        return True
    return teams_of(user).filter(name__in=[team for team, tasks in conf.team_tasks.items() if tasks]).exists()
