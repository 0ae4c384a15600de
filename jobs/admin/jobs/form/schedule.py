"""The fields that say when a job fires."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from django import forms

from jobs import schedules
from jobs.admin.jobs.form.base import ConditionalForm, code_input, code_textarea
from jobs.admin.jobs.form.local_time import LocalTimeField, local_time_text
from jobs.definitions import MAX_INTERVAL_SECONDS, TIME_FIELDS
from jobs.models import Job
from jobs.scheduler.timetable import zone_or_utc
from runs.formats.humanize import span

_BOUNDS = ("starts_at", "ends_at")
_FIELDS = {
    "cron": ("cron", *_BOUNDS),
    "interval": ("every", "unit", *_BOUNDS),
    "once": ("run_at", *_BOUNDS),
    "after": ("depends_on",),
}
_UNITS = {1: "seconds", 60: "minutes", 3600: "hours", 86400: "days"}


class ScheduleForm(ConditionalForm):
    schedule = forms.ChoiceField(
        label="Kind of schedule",
        choices={"cron": "Cron", "interval": "Interval", "once": "Once", "after": "After other jobs"},
        initial="cron",
        widget=forms.RadioSelect,
    )
    cron = forms.CharField(
        label="Cron expression",
        widget=code_input("0 6 * * MON-FRI"),
        help_text="Minute, hour, day of the month, month, day of the week; or an alias such as @daily.",
    )
    every = forms.IntegerField(min_value=1)
    unit = forms.TypedChoiceField(choices=_UNITS, coerce=int, initial=60)
    run_at = LocalTimeField(label="Run at")
    depends_on = forms.CharField(
        label="Upstream jobs",
        widget=code_textarea(2),
        help_text="Keys or ids of the same team's jobs, one a line. This job runs when each has succeeded.",
    )
    timezone = forms.ChoiceField(
        label="Time zone",
        choices=lambda: [(name, name) for name in schedules.zone_names()],
        initial="UTC",
        help_text="The times on this page are read in it.",
    )
    starts_at = LocalTimeField(label="Not before", required=False, help_text="Also where an interval begins.")
    ends_at = LocalTimeField(label="Not after", required=False)

    def kinds(self) -> Iterator[tuple[str, Mapping[str, Sequence[str]]]]:
        yield from super().kinds()
        yield "schedule", _FIELDS

    def describe(self, path: str, message: str) -> str:
        if (
            path == "every_seconds" and str(MAX_INTERVAL_SECONDS) in message
        ):  # seconds, whatever the unit chosen
            return f"An interval may be at most {span(MAX_INTERVAL_SECONDS)}."
        if path in TIME_FIELDS:
            for name in TIME_FIELDS:
                message = message.replace(name, f"“{self.fields[name].label}”")
        return super().describe(path, message)

    def clean_depends_on(self) -> list[int | str]:
        words = self.cleaned_data["depends_on"].replace(",", " ").split()
        if not words:
            raise forms.ValidationError("Name at least one job.", code="required")
        return [int(word) if word.isdecimal() and len(word) < 20 else word for word in words]

    def schedule_definition(self) -> dict[str, Any]:
        given = self.cleaned_data
        definition = {name: given.get(name) for name in ("cron", "depends_on", "timezone", *TIME_FIELDS)}
        return definition | {"every_seconds": given["every"] * given["unit"] if "every" in given else None}


def schedule_initial(job: Job) -> dict[str, Any]:
    initial: dict[str, Any] = {
        name: local_time_text(getattr(job, name), zone_or_utc(job)) for name in TIME_FIELDS
    }
    initial |= {"schedule": "once" if job.run_at else "cron", "cron": job.cron, "timezone": job.timezone}
    if job.every_seconds:
        unit = max(unit for unit in _UNITS if job.every_seconds % unit == 0)
        initial |= {"schedule": "interval", "every": job.every_seconds // unit, "unit": unit}
    if job.dependent:
        upstream = job.upstream_edges.order_by("upstream_id").values_list("upstream_id", "upstream__key")
        # A key made of digits would be read as an id.
        names = [key if key and not key.isdecimal() else str(pk) for pk, key in upstream]
        initial |= {"schedule": "after", "depends_on": "\n".join(names)}
    return initial
