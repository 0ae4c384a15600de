"""The console's pages for queues. Pausing is apart from the limits, so a stale form cannot undo a pause."""

from datetime import datetime
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse

from runs.admin.common.form_guards.snapshots import FormState, initial_values
from runs.admin.common.limit_fields import StoredLimitForm, numbers_initial
from runs.admin.common.pages import FormPage, Page
from runs.admin.common.pagination import page_cursor, paginate
from runs.db.transactions import lock
from runs.errors import Conflict
from runs.limits.queues import load_queues
from runs.metrics import rollup
from runs.metrics.queue_depth import queue_depths
from runs.models import Queue
from runs.models.options import QUEUE_NAME
from runs.queue import operations

_MAX_UNCONFIGURED = 200


class QueueForm(StoredLimitForm):
    name = forms.CharField(help_text="The name that jobs and workers use.")
    dedicated = forms.BooleanField(
        required=False, help_text="Only a worker that names this queue serves it. One that serves * does not."
    )

    field_order = ["name"]


class QueueList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        listing = paginate(request, Queue.objects.all())
        if not page_cursor(request):
            listing.rows.extend(_unconfigured_queues(self.caller.now))
        listing.rows.sort(key=str)
        return self.render("queues/list", "Queues", listing=listing)


def _unconfigured_queues(now: datetime) -> list[Queue]:
    """Return the queues that are in use but have no row, so that the list can offer to pause them."""
    names = {"default", *(depth.queue for depth in queue_depths(None, now))}
    names.update(name for _, counts in rollup.minutes(None, now, 60) for name, *_ in counts.entries())
    return [queue for queue in load_queues(sorted(names)[:_MAX_UNCONFIGURED]).values() if queue.pk is None]


class QueueLimits(FormPage[QueueForm]):
    """Adds a queue's settings, or changes those of the queue that the URL names."""

    row_existed = False

    def state(self) -> FormState:
        return initial_values(self.get_form(None)) if "name" in self.kwargs else {}

    def lock(self) -> None:
        self.row_existed = bool(lock(Queue.objects.filter(name=self.kwargs["name"])))

    def get_form(self, data: Any) -> QueueForm:
        if (name := self.kwargs.get("name")) is None:
            return QueueForm(data)
        if not QUEUE_NAME.match(name):
            raise Queue.DoesNotExist
        queue = load_queues([name])[name]
        form = QueueForm(data, initial={**numbers_initial(queue), "dedicated": queue.dedicated})
        del form.fields["name"]
        return form

    @transaction.atomic
    def save(self, form: QueueForm) -> HttpResponse:
        limits = self.kwargs | form.cleaned_data
        queue, created = operations.set_queue(self.caller, limits.pop("name"), limits)
        # A row that did not exist could not be locked, so only the write shows that someone else made it.
        if not created and not self.row_existed:
            raise Conflict({"name": "This queue has settings already. Change them from the list of queues."})
        return self.succeed(f"Saved the limits of the queue {queue}.")

    def render_form(self, form: QueueForm) -> HttpResponse:
        name = self.kwargs.get("name")
        return self.render("form", f"Limits of {name}" if name else "Set up a queue", form=form)


class QueuePause(Page):
    permission_verb = "change"

    def post(self, request: HttpRequest, name: str) -> HttpResponse:
        paused = {"true": True, "false": False}.get(request.POST.get("paused", ""))
        operations.set_queue(self.caller, name, {"paused": paused})
        return self.succeed(f"{'Paused' if paused else 'Resumed'} the queue {name}.")
