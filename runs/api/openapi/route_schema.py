"""How a route is described in OpenAPI. Its `@extend_schema` need say only what is its own."""

import re
from http import HTTPStatus
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import get_doc
from drf_spectacular.utils import OpenApiParameter
from rest_framework.fields import IntegerField
from rest_framework.permissions import SAFE_METHODS

from runs.api.openapi import error_schemas
from runs.formats.validation import StrictSerializer

ID_SCHEMA = {"type": "integer", "format": "int64", "minimum": 1, "maximum": 2**63 - 1}
TEAM_PARAMETER = OpenApiParameter(
    "team", {"type": "string", "minLength": 1}, description="A team's name. Needed if you have several."
)


def json_pattern(regex: re.Pattern[str]) -> str:
    """In JavaScript's dialect, which JSON Schema uses."""
    return regex.pattern.replace(r"\A", "^").replace(r"\Z", "$")


class RouteSchema(AutoSchema):
    view: Any  # a Resource

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        if operation := super().get_operation(*args, **kwargs):
            own = operation["responses"]
            for status, answer in own.items():
                answer["description"] = answer["description"] or f"{HTTPStatus(int(status)).phrase}."
                if status >= "400":
                    answer.setdefault("content", error_schemas.content(status))
            common = error_schemas.common(with_body=self.method not in SAFE_METHODS)
            operation["responses"] = dict(sorted({**common, **own}.items()))
            if permission := self.view.needs[self.view.action]:
                told = operation.get("description", "")
                operation["description"] = f"{told}\n\nNeeds the permission `{permission}`.".lstrip()
        return operation

    def get_description(self) -> str:  # type: ignore[override]
        """A class's docstring is for those who read the source."""
        return get_doc(getattr(self.view, self.view.action))

    def get_auth(self) -> list[dict[str, Any]]:
        return []  # The document states it once, for all routes.

    def get_override_parameters(self) -> list[Any]:
        return [OpenApiParameter("id", ID_SCHEMA, "path")] if "{id}" in self.path else []

    def get_filter_backends(self) -> list[Any]:
        return super().get_filter_backends() if self.view.filterset_class else []

    def get_paginated_name(self, serializer_name: str) -> str:
        return f"{serializer_name}Page"

    def _get_request_for_media_type(self, serializer: Any, direction: Any = "request") -> Any:
        schema, required = super()._get_request_for_media_type(serializer, direction)  # type: ignore[no-untyped-call]
        return schema, required or self.view.takes_list or getattr(serializer, "body_required", False)

    def _get_filter_parameters(self) -> Any:
        """From the form fields, which do the checking. The filters' own lookups are not used."""
        parameters = super()._get_filter_parameters()  # type: ignore[no-untyped-call]
        for parameter in parameters:
            field, schema = (
                self.view.filterset_class.base_filters[parameter["name"]].field,
                parameter["schema"],
            )
            if getattr(field, "min_value", None):
                parameter["schema"] = ID_SCHEMA
            elif getattr(field, "max_length", None):
                schema["maxLength"] = field.max_length
            elif schema == {"type": "string"}:
                schema["minLength"] = 1
        return parameters

    def _map_serializer_field(self, field: Any, direction: Any, bypass_extensions: bool = False) -> Any:
        schema = super()._map_serializer_field(field, direction, bypass_extensions)  # type: ignore[no-untyped-call]
        if schema and {} in schema.get(
            "oneOf", ()
        ):  # "Anything or null" would match null twice, and so refuse it.
            del schema["oneOf"]
        if schema and isinstance(field, IntegerField) and field.field_name in ("id", "job", "run"):
            schema["format"] = "int64"
        return schema

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Any:
        schema = super()._map_basic_serializer(serializer, direction)  # type: ignore[no-untyped-call]
        schema.pop("description", None)
        properties = schema.get("properties", {})
        for name, meaning in getattr(serializer, "meanings", {}).items():
            if name in properties:
                properties[name]["description"] = meaning
        # A client that filled in a PATCH's defaults would reset those fields.
        if direction == "response" or (serializer.root is serializer and serializer.partial):
            for described in properties.values():
                described.pop("default", None)
        if direction == "response":
            schema["required"] = [name for name in properties if not serializer.fields[name].write_only]
        elif isinstance(serializer, StrictSerializer):
            schema["additionalProperties"] = False
        return schema
