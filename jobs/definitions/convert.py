"""Convert a definition to and from a job's columns, JSON values and text, and compare two definitions."""

from datetime import datetime
from typing import Any

from django.utils.text import capfirst

from jobs.definitions.fields import COLUMNS, DEFAULTS, EMPTY_IF_UNSET, FIELDS, POLICIES, Definition
from jobs.models import Job
from runs.formats.humanize import span
from runs.formats.storable import compact_json
from runs.formats.timestamps import rfc3339
from runs.formats.validation import int_if_whole


def definition_of(job: Job) -> Definition:
    definition = {name: getattr(job, name) for name in FIELDS}
    for name in (*EMPTY_IF_UNSET, "depends_on"):
        definition[name] = definition[name] or None
    return definition


def to_columns(definition: Definition) -> dict[str, Any]:
    """Return the values of a Job's fields. `depends_on` is left out: it is stored as Dependency rows."""
    columns = {name: definition[name] for name in COLUMNS}
    for name in EMPTY_IF_UNSET:
        columns[name] = columns[name] or ""
    columns["kind"] = definition["target"]["type"]
    columns["target_json"] = compact_json(definition["target"])
    columns["alerts_json"] = compact_json(definition["alerts"]) if definition["alerts"] else ""
    return columns


def non_default_values(definition: Definition) -> dict[str, Any]:
    """Return the fields that differ from their defaults, as JSON values."""
    return {name: json_value(value) for name in FIELDS if (value := definition[name]) != DEFAULTS[name]}


def differences(before: Definition, after: Definition) -> dict[str, dict[str, Any]]:
    """Return `before` and `after` for each field that differs, as JSON values for an audit event."""
    return {
        name: {"before": json_value(before[name]), "after": json_value(after[name])}
        for name in FIELDS
        if values_differ(before[name], after[name])
    }


def values_differ(one: Any, other: Any) -> bool:
    """Return whether two values differ. Objects are compared as JSON too: true is not 1, and order counts."""
    return bool(one != other or (isinstance(one, dict) and compact_json(one) != compact_json(other)))


def json_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return rfc3339(value)
    return int_if_whole(value) if isinstance(value, float) else value


def describe_policies(job: Job) -> list[tuple[str, str]]:
    """Return a label and a text for each of the job's policies."""
    rows = []
    for name, field in POLICIES.items():
        value = getattr(job, name)
        if value is None:
            text = "None"
        elif name.endswith("_seconds"):
            text = span(value)
        else:
            text = str(dict(field.flatchoices).get(value, json_value(value)))
        rows.append((str(capfirst(field.verbose_name)), text))
    return rows
