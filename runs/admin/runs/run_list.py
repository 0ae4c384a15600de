"""The list of runs."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django import forms
from django.db.models import Case, OuterRef, QuerySet, Subquery, When
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse

from runs.admin.common import job_links, pagination
from runs.admin.common.forms import MAX_ID, FilterForm, choice_filter
from runs.admin.common.pages import Page
from runs.formats.humanize import error_summary, span
from runs.limits.queues import load_queues
from runs.models import Attempt, Run
from runs.models.states import Stage, Status, Trigger
from runs.queue.run_search import finder
from runs.queue.wait_reasons import held_by_pause
from runs.targets import MAX_TASK_PATH

# A target's JSON has its task ahead of the arguments, which can be large.
_TASK = re.compile(r'"task": ?"([^"]+)"')


class RunFilters(FilterForm):
    status = choice_filter(Status.choices)
    trigger = choice_filter(Trigger.choices)
    queue = forms.CharField(required=False)
    job = forms.IntegerField(label="Job id", required=False, min_value=1, max_value=MAX_ID)


def runs_for_table() -> QuerySet[Run]:
    """Without the columns that can be large, but for the error of one that failed."""
    last = Attempt.objects.filter(run_id=OuterRef("pk"), number=OuterRef("attempt"))
    error = Case(When(status=Status.FAILED, then=Subquery(last.values("error"))))
    return Run.objects.defer("target_json", "result_json", "stretch_schedule").annotate(error=error)


def add_status_notes(runs: Sequence[Any], now: datetime) -> Sequence[Any]:
    """Give each of `runs_for_table` the `remark` that `runs/table.html` puts under its status."""
    queues = load_queues(run.queue for run in runs)
    held = held_by_pause(runs)
    for run in runs:
        run.remark = "Its job is paused" if run.pk in held else _remark(run, queues[run.queue].paused, now)
    return runs


def _remark(run: Any, paused: bool, now: datetime) -> str:
    if run.reason:
        return str(run.get_reason_display())
    if run.status == Status.RUNNING:
        return f"For {span(now - run.claimed_at)}"
    if run.status != Status.WAITING:
        return error_summary(run.error or "")
    if paused and run.stage == Stage.READY:
        return "Its queue is paused"
    if run.attempt and run.stage == Stage.DELAYED:
        return "For a retry"
    return f"For {run.get_stage_display().lower()}" if run.stage else ""


def _tasks(run_ids: list[int]) -> dict[int, str]:
    heads = Run.objects.filter(pk__in=run_ids).values_list("pk", Left("target_json", MAX_TASK_PATH + 50))
    return {pk: found[1] for pk, head in heads if (found := _TASK.search(head))}


class RunList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = RunFilters(request.GET)
        listing = self._search(filters) if filters.is_valid() else pagination.Listing()
        job_id = filters.cleaned_data.get("job")
        links = job_links.find(self.user, [job_id, *(run.job_id for run in listing.rows)])
        tasks = _tasks([run.pk for run in listing.rows if run.job_id is None])
        for run in add_status_notes(listing.rows, self.caller.now):
            run.job_link, run.task = links.get(run.job_id), tasks.get(run.pk, "")
        job = links.get(job_id)
        title = f"Runs of {job.name}" if job else "Runs"
        return self.show("runs/list", title, filters=filters, listing=listing, job=job)

    def _search(self, filters: RunFilters) -> pagination.Listing:
        chosen = filters.cleaned_data
        return pagination.newest(runs_for_table(), chosen["before"], finder(self.user, chosen))
