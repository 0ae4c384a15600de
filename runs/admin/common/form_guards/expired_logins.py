"""Checks a request's login before its view does, so that a form is not lost when the login has expired."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.middleware.csrf import CsrfViewMiddleware
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.debug import sensitive_post_parameters

from runs.access import sessions
from runs.admin.common.form_guards import drafts
from runs.admin.common.form_guards.snapshots import FormSnapshot

View = Callable[..., HttpResponseBase]


def keep_form_over_login(
    view: View, site: AdminSite, write_only: Collection[str], fallback_url: Callable[[], str] | None = None
) -> View:
    """Wrap a view that `site.admin_view` protects. `fallback_url` is for a view that has no GET.

    The CSRF and login middleware would refuse such a POST before it could be kept, so the wrapper
    is exempt from both. It makes both checks itself, and `admin_view` repeats them.
    """

    @csrf_exempt
    @login_not_required
    @transaction.non_atomic_requests  # `run_once` opens the transaction, and a bulk action needs several.
    @never_cache
    @sensitive_post_parameters()
    @wraps(view)
    def wrapper(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        sessions.log_out_if_revoked(request)
        csrf_failure = CsrfViewMiddleware(view).process_view(request, view, args, kwargs)
        logged_in = site.has_permission(request)
        if logged_in and not csrf_failure:
            return view(request, *args, **kwargs)
        # A new login changes the CSRF secret. The signature still shows whose page sent this form.
        snapshot = FormSnapshot.read(request.POST)
        if snapshot is None or (logged_in and snapshot.user != str(request.user.pk)):
            return csrf_failure or view(request, *args, **kwargs)
        url = fallback_url() if fallback_url else drafts.save(request, snapshot.user, write_only)
        if logged_in:
            return csrf_failure if csrf_failure and fallback_url else HttpResponseRedirect(url)
        return redirect_to_login(url, reverse("admin:login", current_app=site.name))

    return wrapper
