"""The OpenAPI schemas of the error responses that `runs.api.errors` makes."""

from typing import Any


def ref(name: str, kind: str = "schemas") -> dict[str, str]:
    return {"$ref": f"#/components/{kind}/{name}"}


def _errors(description: str, **facts: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "description": description,
        "properties": {"detail": ref("Messages"), **facts},
        "additionalProperties": {"anyOf": [ref("Messages"), ref("Errors")]},
    }


INT64 = {"type": "integer", "format": "int64"}
_MESSAGES = {"type": "array", "items": {"type": "string"}, "minItems": 1}

SCHEMAS = {
    "Messages": _MESSAGES,
    "Errors": _errors(
        "Messages under each field at fault, or under `detail`. Nested fields nest, and the items of a list "
        "are under their positions, from 0."
    ),
    "Conflict": _errors(
        "As `Errors`, with facts that help a program to continue.",
        id={**INT64, "description": "The job that has the key."},
        current_version={"type": "integer", "description": "The job's version, if yours was stale."},
        dependents={
            "type": "array",
            "items": INT64,
            "description": "Up to 100 jobs that depend on this one.",
        },
    ),
}


def content(status: str, example: Any = None) -> dict[str, Any]:
    schema = ref("Conflict" if status == "409" else "Errors")
    return {"application/json": {"schema": schema, **({"example": example} if example else {})}}


def _header(name: str, description: str, **schema: Any) -> dict[str, Any]:
    return {"headers": {name: {"description": description, "required": True, "schema": schema}}}


_AUTHENTICATE = _header("WWW-Authenticate", "How to authenticate.", type="string", const="Bearer")
_RETRY_AFTER = _header("Retry-After", "Seconds to wait.", type="integer", minimum=1, maximum=60)

# Each status has a component's name, a description and headers.
_COMMON: dict[str, tuple[str, str, dict[str, Any]]] = {
    "400": ("Invalid", "A wrong value, or an unknown field or parameter. Nothing was stored.", {}),
    "401": ("Unauthenticated", "No valid token or login.", _AUTHENTICATE),
    "403": ("Forbidden", "A permission is missing, or a console login's CSRF token.", {}),
    "404": ("NotFound", "There is no such object, or it belongs to another team.", {}),
    "413": ("TooLarge", "The body is too large.", {}),
    "415": ("NotJson", "The body was not sent as `application/json`.", {}),
    "429": ("TooManyRequests", "The rate limit is used up for this minute. Nothing was done.", _RETRY_AFTER),
    "503": ("Unavailable", "The database is down or full. A write may have taken effect.", _RETRY_AFTER),
}
_EXAMPLES = {
    "400": {"target": {"url": ["Begin the URL with http:// or https://."]}},
    "401": {"detail": ["Send a token, in the header Authorization: Bearer TOKEN."]},
    "403": {"detail": ["You need the permission tickbook_jobs.change_job for this."]},
    "404": {"detail": ["There is no job 7."]},
    "413": {"detail": ["The body may have at most 8 MiB (8,388,608 bytes). Send less at once."]},
    "415": {"detail": ["Send JSON, with the header Content-Type: application/json."]},
    "429": {
        "detail": ["You may make 600 requests a minute (TICKBOOK_API_REQUESTS_PER_MINUTE). Try again in 9 s."]
    },
    "503": {"detail": ["The database does not answer. Try again shortly."]},
}
RESPONSES = {
    name: {"description": description, **headers, "content": content(status, _EXAMPLES[status])}
    for status, (name, description, headers) in _COMMON.items()
}


def common_responses(*, with_body: bool) -> dict[str, Any]:
    """Return the error responses that any route may give, by status."""
    statuses = (status for status in _COMMON if with_body or status not in ("413", "415"))
    return {status: ref(_COMMON[status][0], "responses") for status in statuses}
