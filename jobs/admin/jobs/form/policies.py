"""The fields for a job's policies. Their defaults and bounds are those of `jobs.definitions`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django import forms

from jobs.admin.jobs.form.base import ConditionalForm
from jobs.definitions import DefinitionSerializer
from jobs.models import Job
from jobs.schedules.misfire import Misfire
from runs.formats.humanize import span
from runs.formats.validation import int_if_whole
from runs.models.states import Overlap

_MISFIRE = {
    Misfire.RUN_ALL.value: "Run them all, oldest first",
    Misfire.RUN_LATEST.value: "Run only the latest",
    Misfire.SKIP.value: "Skip them",
}
_OVERLAP = {
    Overlap.ALLOW.value: "Allow: run side by side",
    Overlap.SKIP.value: "Skip the new run",
    Overlap.QUEUE.value: "Queue: one at a time, in order",
    Overlap.REPLACE.value: "Replace: stop the earlier run",
}


class PolicyForm(ConditionalForm):
    queue = forms.CharField(required=False, help_text="Only workers that serve this queue take its runs.")
    priority = forms.IntegerField(required=False, help_text="Within the queue, higher goes first.")
    timeout_seconds = forms.FloatField(
        label="Timeout, seconds", required=False, help_text="For one attempt. Empty for no limit."
    )
    stop_grace_seconds = forms.FloatField(
        label="Time to stop, seconds",
        required=False,
        help_text="For a command or task to clean up after a timeout, cancel or shutdown. Then it is killed.",
    )
    max_attempts = forms.IntegerField(
        label="Attempts", required=False, help_text="Counting the first. With 1, a run never begins twice."
    )
    backoff_seconds = forms.FloatField(
        label="Backoff, seconds",
        required=False,
        help_text="The wait before the first retry. It then doubles.",
    )
    backoff_max_seconds = forms.FloatField(
        label="Longest backoff, seconds", required=False, help_text="The wait stops doubling here."
    )
    misfire = forms.ChoiceField(
        label="Missed runs",
        required=False,
        choices=_MISFIRE,
        help_text="For fire times that pass while schedulers or workers are away.",
    )
    misfire_grace_seconds = forms.IntegerField(
        label="Grace, seconds", required=False, help_text="A run that has not begun by then is missed."
    )
    overlap = forms.ChoiceField(
        required=False,
        choices=_OVERLAP,
        help_text="For a run that is due while an earlier one is unfinished.",
    )
    jitter_seconds = forms.IntegerField(
        label="Jitter, seconds",
        required=False,
        help_text="Delays the job by a fixed amount up to this, to spread a busy minute.",
    )

    def kinds(self) -> Iterator[tuple[str, Mapping[str, Sequence[str]]]]:
        yield from super().kinds()
        yield "schedule", dict.fromkeys(("cron", "interval", "once"), ("jitter_seconds",))

    def policy_definition(self) -> dict[str, Any]:
        given = {name: value for name in POLICIES if (value := self.cleaned_data.get(name)) not in (None, "")}
        return {**_DEFAULTS, "timeout_seconds": None, **given}


POLICIES = tuple(PolicyForm.base_fields)
_DEFAULTS = {name: field.default for name, field in DefinitionSerializer().fields.items() if name in POLICIES}


def policy_initial(job: Job | None) -> dict[str, Any]:
    values = {name: getattr(job, name) for name in POLICIES} if job else _DEFAULTS
    return {
        name: int_if_whole(value) if isinstance(value, float) else value for name, value in values.items()
    }


def policy_facts(job: Job) -> list[tuple[str, object]]:
    backoff = f", with a backoff of {span(job.backoff_seconds)} up to {span(job.backoff_max_seconds)}"
    return [
        ("Queue", f"{job.queue}, at priority {job.priority}"),
        ("Timeout", span(job.timeout_seconds) or "None"),
        ("Time to stop", span(job.stop_grace_seconds)),
        ("Attempts", f"{job.max_attempts}{backoff if job.max_attempts > 1 else ''}"),
        ("Missed runs", f"{_MISFIRE[job.misfire]} (grace: {span(job.misfire_grace_seconds)})"),
        ("Overlap", _OVERLAP[job.overlap]),
        ("Jitter", f"Up to {span(job.jitter_seconds)}" if job.jitter_seconds else "None"),
    ]
