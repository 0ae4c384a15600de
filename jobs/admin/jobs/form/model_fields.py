"""Form fields made from the declarations of a job's fields. The operations check their limits."""

from datetime import datetime
from typing import Any

from django import forms
from django.utils.text import capfirst

from jobs.admin.jobs.form.local_time import LocalTimeField, local_time_text
from jobs.definitions import json_value
from jobs.definitions.fields import COLUMNS, TIME_FIELDS
from jobs.models import Job
from jobs.scheduler.timetable import zone_or_utc


def form_field(name: str, *, required: bool = False, **options: Any) -> forms.Field:
    """Return the form field for one of a job's columns, with its label, help, default and choices."""
    column = COLUMNS[name]
    if name.endswith("_seconds"):
        options["label"] = f"{capfirst(column.verbose_name)}, seconds"
    if name in TIME_FIELDS:
        options["form_class"] = LocalTimeField
    elif column.max_length and not column.choices:
        options["max_length"] = None  # A browser would cut pasted text short, without a word.
    field: forms.Field = column.formfield(required=required, **options)
    return field


def initial_value(job: Job, name: str) -> Any:
    """Return one of the job's columns as its form field shows it."""
    value = getattr(job, name)
    return local_time_text(value, zone_or_utc(job)) if isinstance(value, datetime) else json_value(value)
