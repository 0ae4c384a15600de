"""Keeps a form that is sent after its login has expired. The draft only fills in the form again later."""

import secrets
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.auth import get_user_model
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect, QueryDict
from django.middleware.csrf import CsrfViewMiddleware
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables

from runs.access import session_revocation
from runs.access.form_pruning import DRAFT_RETENTION
from runs.admin.common.form_guards.encryption import RowCipher
from runs.admin.common.form_guards.snapshots import FormSnapshot
from runs.db import clock
from runs.models.console_state import Draft

View = Callable[..., HttpResponseBase]
_PARAMETER = "draft"
MAX_DRAFTS_PER_ACCOUNT = 20  # The sender is not logged in, so what they can store is bounded.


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
        session_revocation.log_out_if_revoked(request)
        csrf_failure = CsrfViewMiddleware(view).process_view(request, view, args, kwargs)
        logged_in = site.has_permission(request)
        if logged_in and not csrf_failure:
            return view(request, *args, **kwargs)
        # A new login changes the CSRF secret. The signature still shows whose page sent this form.
        snapshot = FormSnapshot.read(request.POST)
        if snapshot is None or (logged_in and snapshot.user != str(request.user.pk)):
            return csrf_failure or view(request, *args, **kwargs)
        url = fallback_url() if fallback_url else _save_draft(request, snapshot.user, write_only)
        if logged_in:
            return csrf_failure if csrf_failure and fallback_url else HttpResponseRedirect(url)
        return redirect_to_login(url, reverse("admin:login", current_app=site.name))

    return wrapper


@sensitive_variables()
def _save_draft(request: HttpRequest, user_id: Any, write_only: Collection[str]) -> str:
    """Store the POST for that account, and return the URL that opens its form with that input."""
    typed, query = request.POST.copy(), request.GET.copy()
    for name in write_only:
        if typed.get(name):
            typed[name] = "*"  # The draft records only that there was a value.
    if get_user_model()._default_manager.filter(pk=user_id).exists():
        query[_PARAMETER] = name = secrets.token_hex(16)
        key, drafts = RowCipher(name), Draft.objects.filter(user=user_id)
        newest_first = drafts.order_by("-created_at").values_list("pk", flat=True)
        drafts.filter(pk__in=list(newest_first[MAX_DRAFTS_PER_ACCOUNT - 1 :])).delete()
        encrypted = key.encrypt(typed.urlencode())
        drafts.create(pk=key.id, user_id=user_id, created_at=clock.now(), typed=encrypted)
    path = request.get_full_path().partition("?")[0]
    return f"{path}?{query.urlencode()}" if query else path


def find_draft(request: HttpRequest) -> QueryDict | None:
    """Return the draft that the request's URL names, if it is this user's."""
    if _PARAMETER not in request.GET:
        return None
    key = RowCipher(request.GET[_PARAMETER])
    fresh = Draft.objects.filter(user=request.user.pk, created_at__gte=clock.now() - DRAFT_RETENTION)
    draft = fresh.filter(pk=key.id).first()
    return None if draft is None else QueryDict(key.decrypt(draft.typed))


def discard_draft(request: HttpRequest) -> None:
    if _PARAMETER in request.GET:
        Draft.objects.filter(pk=RowCipher(request.GET[_PARAMETER]).id).delete()
