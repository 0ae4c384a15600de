"""What drf-spectacular cannot infer about a job's fields. Importing this module registers the extensions.

The fields carry no such annotations themselves, so that schedulers need not import drf-spectacular.
`_map_serializer` is private, but it is what drf-spectacular's documentation has an extension call.
"""

from typing import Any

from drf_spectacular.extensions import OpenApiSerializerExtension, OpenApiSerializerFieldExtension

from jobs.api.preview import PreviewSerializer
from jobs.api.serializers import JobSerializer, KeyedJobSerializer
from jobs.definitions import JobReferenceField, TargetField
from jobs.definitions.alert_rules import WebhookField
from jobs.definitions.fields import SCHEDULE_KINDS
from jobs.models.definition import KEY_PATTERN
from runs.api.openapi.error_schemas import ref
from runs.api.openapi.route_schema import ID_SCHEMA, json_pattern
from runs.api.openapi.target_schemas import URL

_NOT_EMPTY: dict[str, Any] = {"not": {"enum": [None, []]}}
_UNTIMED = {"starts_at": {"type": "null"}, "ends_at": {"type": "null"}, "jitter_seconds": {"const": 0}}


def _given(name: str) -> dict[str, Any]:
    """Return a schema that matches an object in which this field is set."""
    return {"required": [name], "properties": {name: _NOT_EMPTY}}


def _add_schedule_rules(schema: dict[str, Any], *, optional: bool = False) -> None:
    """Require exactly one kind of schedule, or at most one if it is optional."""
    properties = schema["properties"]
    properties["cron"]["format"], properties["timezone"]["format"] = "cron", "time-zone"
    kinds = [_given(kind) for kind in SCHEDULE_KINDS if kind in properties]
    # Client generators skip a rule inside allOf, and keep the fields.
    schema["allOf"] = [{"oneOf": [*kinds, {"not": {"anyOf": kinds}}] if optional else kinds}]


class _Target(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = TargetField

    def map_serializer_field(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        return ref("TargetRequest" if direction == "request" else "Target")


class _Reference(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = JobReferenceField

    def map_serializer_field(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        key = {"type": "string", "pattern": json_pattern(KEY_PATTERN)}
        return {"oneOf": [ID_SCHEMA, key]} if direction == "request" else ID_SCHEMA


class _Webhook(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = WebhookField

    def map_serializer_field(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        return URL


class _Job(OpenApiSerializerExtension):  # type: ignore[no-untyped-call]
    target_class = JobSerializer
    match_subclasses = True

    def map_serializer(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        schema: dict[str, Any] = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        target = schema["properties"]["target"]
        target |= target.pop("allOf")[0]  # OpenAPI 3.1 allows a description beside a $ref.
        if direction == "response":  # Only a request may have null for these.
            for name, kind in {"name": "string", "team": "string", "version": "integer"}.items():
                schema["properties"][name]["type"] = kind
            return schema
        _add_schedule_rules(schema, optional=self.target.partial)
        schema["allOf"].append({"if": _given("depends_on"), "then": {"properties": _UNTIMED}})
        if not (self.target.partial or isinstance(self.target, KeyedJobSerializer)):
            schema["allOf"].append({"anyOf": [_given("name"), _given("key")]})
        return schema


class _Preview(OpenApiSerializerExtension):  # type: ignore[no-untyped-call]
    target_class = PreviewSerializer

    def map_serializer(self, auto_schema: Any, direction: str) -> dict[str, Any]:
        schema: dict[str, Any] = auto_schema._map_serializer(self.target, direction, bypass_extensions=True)
        _add_schedule_rules(schema)
        return schema
