"""A role is a set of Django permissions, held by an account and good in each of its teams.

Queues are fleet-wide, so no role has their permissions.
"""

from django.contrib.auth.models import Permission
from django.db.models import Q, QuerySet

VIEW_JOB = "tickbook_jobs.view_job"
ADD_JOB = "tickbook_jobs.add_job"
CHANGE_JOB = "tickbook_jobs.change_job"
DELETE_JOB = "tickbook_jobs.delete_job"

_VIEWER = frozenset({VIEW_JOB, "tickbook_runs.view_run"})
_OPERATOR = _VIEWER | {ADD_JOB, CHANGE_JOB, DELETE_JOB, "tickbook_runs.change_run"}
_DEVELOPER = _OPERATOR | {"tickbook_jobs.use_command_target", "tickbook_jobs.use_python_target"}

ROLES = {"viewer": _VIEWER, "operator": _OPERATOR, "developer": _DEVELOPER}


def permissions_of(role: str) -> QuerySet[Permission]:
    named = Q()
    for app_label, codename in (name.split(".") for name in ROLES[role]):
        named |= Q(content_type__app_label=app_label, codename=codename)
    return Permission.objects.filter(named)
