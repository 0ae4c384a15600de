"""Exempts a view from two things that a host project may impose on all its views."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db.transaction import non_atomic_requests


def exempt_from_project_defaults(view: Any) -> Any:
    """Return the view, exempt from LoginRequiredMiddleware and from ATOMIC_REQUESTS.

    The middleware would redirect a program to a login form. The transaction would fail before the view could
    answer 503, and on SQLite would hold the write lock during every read. Operations open their own.
    """
    return login_not_required(non_atomic_requests(view))
