"""The list of runs, and the rows of the table of runs that a job's page shows too."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django import forms
from django.db.models import Case, OuterRef, QuerySet, Subquery, When
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse

from runs.admin.common import job_links
from runs.admin.common.pages import Page
from runs.admin.common.pagination import FilterForm, choice_filter, job_filter
from runs.formats.humanize import error_summary, span
from runs.limits.queues import load_queues
from runs.models import Attempt, Run
from runs.models.states import Stage, Status, Trigger
from runs.queue.run_search import finder
from runs.queue.wait_reasons import held_by_pause
from runs.targets.python import MAX_TASK_PATH

# A target's JSON has its task ahead of the arguments, which can be large.
_TASK_PATH = re.compile(r'"task": ?"([^"]+)"')


class RunFilters(FilterForm):
    status = choice_filter(Status.choices)
    trigger = choice_filter(Trigger.choices)
    queue = forms.CharField(required=False)
    job = job_filter()


def runs_for_table() -> QuerySet[Run]:
    """Return all runs without their large columns, and with the last `error` of each failed run."""
    last = Attempt.objects.filter(run_id=OuterRef("pk"), number=OuterRef("attempt"))
    error = Case(When(status=Status.FAILED, then=Subquery(last.values("error"))))
    return Run.objects.defer("target_json", "result_json", "stretch_schedule").annotate(error=error)


def add_status_notes(runs: Sequence[Any], now: datetime) -> Sequence[Any]:
    """Set the `note` that `runs/table.html` shows under each run's status, and return the runs."""
    queues = load_queues(run.queue for run in runs)
    held = held_by_pause(runs)
    for run in runs:
        run.note = "Its job is paused" if run.pk in held else _status_note(run, queues[run.queue].paused, now)
    return runs


def _status_note(run: Any, queue_paused: bool, now: datetime) -> str:
    if run.reason:
        return str(run.get_reason_display())
    if run.status == Status.RUNNING:
        return f"For {span(now - run.claimed_at)}"
    if run.status != Status.WAITING:
        return error_summary(run.error or "")
    if queue_paused and run.stage == Stage.READY:
        return "Its queue is paused"
    if run.attempt and run.stage == Stage.DELAYED:
        return "For a retry"
    return f"For {run.get_stage_display().lower()}" if run.stage else ""


def _task_paths(run_ids: list[int]) -> dict[int, str]:
    """Return each run's Python task by run id, reading only the start of its target."""
    heads = Run.objects.filter(pk__in=run_ids).values_list("pk", Left("target_json", MAX_TASK_PATH + 50))
    return {pk: found[1] for pk, head in heads if (found := _TASK_PATH.search(head))}


class RunList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters = RunFilters(request.GET)
        listing = filters.search(request, runs_for_table(), finder)
        job_id = filters.cleaned_data.get("job")
        links = job_links.find(self.user, [job_id, *(run.job_id for run in listing.rows)])
        tasks = _task_paths([run.pk for run in listing.rows if run.job_id is None])
        for run in add_status_notes(listing.rows, self.caller.now):
            run.job_link, run.task = links.get(run.job_id), tasks.get(run.pk, "")
        job = links.get(job_id)
        title = f"Runs of {job.name}" if job else "Runs"
        return self.render("runs/list", title, filters=filters, listing=listing, job=job)
