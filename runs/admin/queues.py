"""The settings of queues. Pausing is apart from the limits, so that a stale form cannot undo a pause."""

from datetime import datetime

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from runs import metrics
from runs.admin.common import pagination
from runs.admin.common.form_guards.snapshots import FormState, initial_values
from runs.admin.common.forms import ConsoleForm, cursor
from runs.admin.common.pages import Page
from runs.db.transactions import lock
from runs.errors import Conflict, Refused
from runs.formats.validation import int_if_whole
from runs.limits.queues import load_queues
from runs.metrics.queue_depth import queue_depths
from runs.models import Queue
from runs.models.options import QUEUE_NAME
from runs.queue import operations

_SETTINGS = ("max_running", "max_per_second", "dedicated")
_MOST_IN_USE = 200


class QueueForm(ConsoleForm):
    name = forms.CharField(help_text="As jobs and workers name it.")
    max_running = forms.IntegerField(
        label="Most running at once", required=False, help_text="Across all workers. Empty for no limit."
    )
    max_per_second = forms.FloatField(
        label="Most starts a second",
        required=False,
        help_text="Across all workers; 0.1 is one every ten seconds. Empty for no limit.",
    )
    dedicated = forms.BooleanField(
        required=False, help_text="Only a worker that names this queue serves it. One that serves * does not."
    )

    def describe(self, path: str, message: str) -> str:
        return message.replace("or null", "or leave it empty")


def _without_settings(now: datetime) -> list[Queue]:
    """Those in use, so that each can be paused at a click."""
    names = {"default", *(depth.queue for depth in queue_depths(None, now))}
    names.update(name for _, counts in metrics.minutes(None, now, 60) for name, *_ in counts.entries())
    return [queue for queue in load_queues(sorted(names)[:_MOST_IN_USE]).values() if queue.pk is None]


class QueueList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        before = cursor(request)
        listing = pagination.newest(Queue.objects.all(), before)
        if not before:
            listing.rows += _without_settings(self.caller.now)
        listing.rows.sort(key=str)
        return self.show("queues/list", "Queues", listing=listing)


class QueueLimits(Page):
    needs = "change"
    had_settings = False

    def state(self) -> FormState:
        return initial_values(self._form(self.kwargs["name"])) if "name" in self.kwargs else {}

    def lock(self) -> None:
        self.had_settings = bool(lock(Queue.objects.filter(name=self.kwargs["name"])))

    def get(self, request: HttpRequest, name: str | None = None) -> HttpResponse:
        form = self._form(name)
        if form.is_valid():
            limits = {field: form.cleaned_data[field] for field in _SETTINGS}
            try:
                queue = self._save(name or form.cleaned_data["name"], limits)
            except Refused as refusal:
                form.show_refusal(refusal)
            else:
                messages.success(request, f"Saved the limits of the queue {queue}.")
                return redirect(self.section.home())
        title = f"Limits of {name}" if name else "Set up a queue"
        return self.show("form", title, form=form, back=self.section.home())

    post = get

    @transaction.atomic
    def _save(self, name: str, limits: dict[str, object]) -> Queue:
        queue, created = operations.set_queue(self.caller, name, limits)
        # A row that did not exist could not be locked, so only the write shows that someone else made it.
        if not created and not self.had_settings:
            raise Conflict({"name": "This queue has settings already. Change them from the list of queues."})
        return queue

    def _form(self, name: str | None) -> QueueForm:
        if name is None:
            return QueueForm(self.posted)
        if not QUEUE_NAME.match(name):
            raise Queue.DoesNotExist
        queue = load_queues([name])[name]
        rate = queue.max_per_second and int_if_whole(queue.max_per_second)
        initial = {"max_running": queue.max_running, "max_per_second": rate, "dedicated": queue.dedicated}
        form = QueueForm(self.posted, initial=initial)
        del form.fields["name"]
        return form


class QueuePause(Page):
    needs = "change"

    def post(self, request: HttpRequest, name: str) -> HttpResponse:
        paused = {"true": True, "false": False}.get(request.POST.get("paused", ""))
        try:
            operations.set_queue(self.caller, name, {"paused": paused})
        except Refused as refusal:
            messages.error(request, str(refusal))
        else:
            messages.success(request, f"{'Paused' if paused else 'Resumed'} the queue {name}.")
        return redirect(self.section.home())
