"""What a host project imposes on all its views, and Tickbook's must be spared."""

from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db.transaction import non_atomic_requests


def exempt_from_project_defaults(view: Any) -> Any:
    """From LoginRequiredMiddleware, which would send a program to a form, and from ATOMIC_REQUESTS.

    That transaction would fail before the view could answer 503, and on SQLite hold the write lock for
    each read. Operations open their own.
    """
    return login_not_required(non_atomic_requests(view))
