"""Makes a form that is sent twice do its work once, and gives the repeat the first request's response.

Django masks the CSRF token afresh for each page that it renders. So two requests with the same token, user,
URL and values are one submission, and a form needs no extra field for this guard.
"""

import json
import time
from collections.abc import Callable
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from typing import Any

from django.contrib import messages
from django.contrib.messages.storage.cookie import MessageDecoder, MessageEncoder
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.template.response import SimpleTemplateResponse
from django.views.decorators.debug import sensitive_variables

from runs.access.form_pruning import PAGE_RETENTION
from runs.admin.common.form_guards.encryption import RowCipher
from runs.admin.common.form_guards.expired_logins import discard_draft
from runs.admin.common.form_guards.snapshots import sent_by_form
from runs.db import clock, transactions
from runs.formats.humanize import format_time
from runs.models.console_state import Submission

_WAIT_SECONDS = 20  # A repeat waits this long for the first request to finish.
_DOUBLE_CLICK = timedelta(seconds=10)  # A repeat that comes later than this gets a warning.


def mark_done(response: HttpResponse) -> HttpResponse:
    """Mark a page as the result of a form's work. Otherwise only a redirect counts as that."""
    response.work_is_done = True  # type: ignore[attr-defined]
    return response


@sensitive_variables()
def run_once(
    request: HttpRequest, view: Callable[[], HttpResponseBase], *, atomic: bool = True
) -> HttpResponseBase:
    """Call the view, unless this POST was handled before, and return the response.

    With `atomic`, the work and its record are one transaction, and a repeat waits on the row's key.
    Without, the view commits as it goes, and a repeat polls for the outcome.
    """
    with transactions.bounded_atomic(idle_timeout_seconds=30) if atomic else nullcontext():
        if not sent_by_form(request):
            return view()
        identity = [str(request.user.pk), request.get_full_path(), sorted(request.POST.lists())]
        key = RowCipher(json.dumps(identity))
        deadline = time.monotonic() + _WAIT_SECONDS
        while not _insert_submission(key):
            if first := Submission.objects.filter(pk=key.id).exclude(outcome="").first():
                return _replay(request, key, first)
            if time.monotonic() >= deadline:
                warning = "This form was already sent, and has not finished. Check what it did."
                messages.warning(request, warning)
                return HttpResponseRedirect(request.get_full_path())
            time.sleep(0.1)
        return _run_and_record(request, key, view)


def _insert_submission(key: RowCipher) -> bool:
    """Insert the submission's row, and return False if it exists already."""
    try:
        with transaction.atomic():
            Submission.objects.create(pk=key.id, created_at=clock.now())
    except IntegrityError:
        return False
    return True


def _run_and_record(
    request: HttpRequest, key: RowCipher, view: Callable[[], HttpResponseBase]
) -> HttpResponseBase:
    earlier = len(_unread_messages(request))
    response, row = view(), Submission.objects.filter(pk=key.id)
    if isinstance(response, HttpResponseRedirect):
        location, new_messages, page = response.url, _unread_messages(request)[earlier:], ""
    elif isinstance(response, HttpResponse) and hasattr(response, "work_is_done"):
        if isinstance(response, SimpleTemplateResponse):
            response.render()
        location, new_messages, page = request.get_full_path(), [], key.encrypt(response.text)
    else:  # The form was refused, so it may be sent again.
        row.delete()
        return response
    outcome = {"location": location, "messages": new_messages, "finished_at": clock.now().isoformat()}
    # Django's own encoder keeps the mark on a message that is safe HTML, such as a link in the admin's.
    row.update(outcome=key.encrypt(json.dumps(outcome, cls=MessageEncoder)), page=page)
    discard_draft(request)
    return response


def _replay(request: HttpRequest, key: RowCipher, first: Submission) -> HttpResponse:
    outcome = json.loads(key.decrypt(first.outcome), cls=MessageDecoder)
    age = clock.now() - datetime.fromisoformat(outcome["finished_at"])
    if first.page and age < PAGE_RETENTION:
        return HttpResponse(key.decrypt(first.page))
    if age > _DOUBLE_CLICK:
        when = format_time(first.created_at, UTC)
        messages.warning(request, f"This form was already sent at {when}. Nothing was done again.")
    else:
        # A browser drops the first response of a double click, but may have stored its cookies.
        unread = _unread_messages(request)
        for message in outcome["messages"]:
            if message not in unread:
                messages.add_message(request, message.level, message.message, message.extra_tags or "")
    return HttpResponseRedirect(outcome["location"])


def _unread_messages(request: HttpRequest) -> list[Any]:
    storage: Any = messages.get_messages(request)
    unread = list(storage)
    storage.used = False  # Otherwise Django would treat them as shown, and delete them.
    return unread
