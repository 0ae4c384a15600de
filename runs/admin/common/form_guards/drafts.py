"""Keeps a form's input while its user logs in again. A draft only fills in the form: it is never saved."""

import secrets
from collections.abc import Collection
from typing import Any

from django.contrib.auth import get_user_model
from django.http import HttpRequest, QueryDict
from django.views.decorators.debug import sensitive_variables

from runs.access.form_retention import DRAFT_RETENTION
from runs.admin.common.form_guards.encryption import RowKey
from runs.db import clock
from runs.models.console import Draft

_PARAMETER = "draft"
MAX_PER_ACCOUNT = 20  # The sender is not logged in, so what they can store is bounded.


@sensitive_variables()
def save(request: HttpRequest, user_id: Any, write_only: Collection[str]) -> str:
    """Store the POST for that account, and return the URL that opens its form with that input."""
    typed, query = request.POST.copy(), request.GET.copy()
    for name in write_only:
        if typed.get(name):
            typed[name] = "*"  # The draft records only that there was a value.
    if get_user_model()._default_manager.filter(pk=user_id).exists():
        query[_PARAMETER] = name = secrets.token_hex(16)
        key, drafts = RowKey(name), Draft.objects.filter(user=user_id)
        surplus = list(drafts.order_by("-created_at").values_list("pk", flat=True)[MAX_PER_ACCOUNT - 1 :])
        drafts.filter(pk__in=surplus).delete()
        encrypted = key.encrypt(typed.urlencode())
        drafts.create(pk=key.id, user_id=user_id, created_at=clock.now(), typed=encrypted)
    path = request.get_full_path().partition("?")[0]
    return f"{path}?{query.urlencode()}" if query else path


def find(request: HttpRequest) -> QueryDict | None:
    """Return the draft that the request's URL names, if it is this user's."""
    if _PARAMETER not in request.GET:
        return None
    key = RowKey(request.GET[_PARAMETER])
    fresh = Draft.objects.filter(user=request.user.pk, created_at__gte=clock.now() - DRAFT_RETENTION)
    draft = fresh.filter(pk=key.id).first()
    return None if draft is None else QueryDict(key.decrypt(draft.typed))


def discard(request: HttpRequest) -> None:
    if _PARAMETER in request.GET:
        Draft.objects.filter(pk=RowKey(request.GET[_PARAMETER]).id).delete()
