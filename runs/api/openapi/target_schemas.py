"""The OpenAPI schemas of targets. `runs.targets` validates them, and a test checks that the two agree."""

from typing import Any

from runs.api.openapi.error_schemas import ref
from runs.api.openapi.route_schema import json_pattern
from runs.targets import base, command, http, placeholders, python

# A scheme is read in any letter case, and a secret may be the whole URL.
URL = {
    "type": "string",
    "format": "url-template",
    "pattern": r"^([Hh][Tt][Tt][Pp][Ss]?://|\{\{)",
    "maxLength": http.MAX_URL,
}
_ARGUMENT = {"type": "string", "maxLength": command.MAX_ARGUMENT_BYTES}
_SECRETS = "It may hold `{{secret.NAME}}`."


def _field(schema: dict[str, Any], description: str, **more: Any) -> dict[str, Any]:
    return {**schema, "description": description, **more}


def _strings(name: str, value: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "propertyNames": {"pattern": name},
        "additionalProperties": value,
        "maxProperties": base.MAX_ENTRIES,
    }


_TEXT_OR_NULL = {"type": ["string", "null"]}
_HEADERS = _strings("^[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}$", {"type": "string", "maxLength": http.MAX_HEADER})
_COMMAND = {"oneOf": [{**_ARGUMENT, "minLength": 1}, {"type": "array", "items": _ARGUMENT, "minItems": 1}]}
_TASK = {
    "type": "string",
    "format": "python-path",
    "pattern": r"^[^.]+(\.[^.]+)+$",
    "maxLength": python.MAX_TASK_PATH,
}

# Each kind of target has a description and fields. A field without a default is required.
_TYPES: dict[str, tuple[str, dict[str, dict[str, Any]]]] = {
    "http": (
        "A request. Only 2xx succeeds, and redirects are not followed.",
        {
            "url": _field(URL, _SECRETS),
            "method": {"type": "string", "enum": list(http.METHODS), "default": "POST"},
            "headers": _field(_HEADERS, "Values may hold `{{secret.NAME}}`.", default={}),
            "body": _field({}, f"A string is sent as it is, anything else as JSON. {_SECRETS}", default=None),
            "signing_secret": _field(
                {**_TEXT_OR_NULL, "pattern": json_pattern(placeholders.SECRET_NAME)},
                "The name of a secret with a `whsec_` key, to sign as Standard Webhooks do.",
                default=None,
            ),
        },
    ),
    "command": (
        "A program on a worker. It succeeds with the exit code 0.",
        {
            "command": _field(
                _COMMAND, "A string runs in `env.SHELL` or /bin/sh; a list runs with no shell."
            ),
            "stdin": _field(_TEXT_OR_NULL, "Its standard input.", default=None),
            "env": _field(_strings("^[^=]+$", _ARGUMENT), "Values may hold `{{secret.NAME}}`.", default={}),
            "cwd": _field(
                {**_ARGUMENT, **_TEXT_OR_NULL}, "Its working directory.", pattern="^/", default=None
            ),
            "user": _field(
                {**_TEXT_OR_NULL, "pattern": json_pattern(command.USER_NAME)},
                "The Unix user to run as, with that user's groups and home. Null is the worker's.",
                default=None,
            ),
            "cron_env": _field(
                {**_TEXT_OR_NULL, "enum": [*command.CRONS, None]},
                "Start from the variables that this cron gives a job. Null starts from the worker's.",
                default=None,
            ),
        },
    ),
    "python": (
        "A function declared with `@task`, in a module that the workers allow.",
        {
            "task": _field(_TASK, "Its dotted path."),
            "args": {"type": "array", "items": {}, "default": []},
            "kwargs": {"type": "object", "additionalProperties": {}, "default": {}},
        },
    ),
}


def _schemas(suffix: str) -> dict[str, Any]:
    """Return the schemas for requests, which may omit defaults, or with no suffix those for responses."""
    names = {kind: f"{kind.title()}Target{suffix}" for kind in _TYPES}
    schemas: dict[str, Any] = {
        f"Target{suffix}": {
            "description": "What a run executes.",
            "oneOf": [ref(name) for name in names.values()],
            "discriminator": {
                "propertyName": "type",
                "mapping": {kind: ref(name)["$ref"] for kind, name in names.items()},
            },
        }
    }
    for kind, (description, fields) in _TYPES.items():
        schemas[names[kind]] = {
            "type": "object",
            "title": names[kind],
            "description": description,
            "properties": {"type": {"type": "string", "enum": [kind]}, **fields},
            "required": [
                "type",
                *(name for name, field in fields.items() if not (suffix and "default" in field)),
            ],
            **({"additionalProperties": False} if suffix else {}),
        }
    return schemas


SCHEMAS = _schemas("") | _schemas("Request")
