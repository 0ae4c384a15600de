"""What a target may say. `clean` is the only way in, so the executors can trust what is stored."""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from runs.errors import Invalid
from runs.text import json_problem

MAX_BYTES = 1024 * 1024
MAX_URL = 8000
MAX_HEADER = 16_000
MAX_ARGUMENT_BYTES = 100_000  # Linux refuses a single argument or variable above 128 KiB.
MAX_ENTRIES = 1000
MAX_TASK_PATH = 500
SUMMARY_WIDTH = 120

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_FACTS = ("run-id", "job-id", "scheduled-for", "attempt")
_FRAMING_HEADERS = {"connection", "content-length", "expect", "transfer-encoding", "upgrade"}
_OWN_HEADERS = {"idempotency-key", *(f"tickbook-{fact}" for fact in _FACTS), *_FRAMING_HEADERS}
_OWN_VARIABLES = {f"TICKBOOK_{fact.upper().replace('-', '_')}" for fact in ("idempotency-key", *_FACTS)}
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}")
_HOST = re.compile(r"[A-Za-z0-9_.-]{1,254}|[0-9a-f.]*:[0-9a-f:.]+")
_SECRET = re.compile(r"\{\{ *secret\.")
_REQUIRED = object()
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class _Wrong(Exception):
    """One field's mistake."""


def clean(raw: object) -> dict[str, Any]:
    """The target with its defaults filled in. Raises Invalid, naming each field that is wrong."""
    if not isinstance(raw, dict):
        raise Invalid({"target": 'Give an object, such as {"type": "http", "url": "https://example.com/"}.'})
    kind = raw.get("type")
    if not isinstance(kind, str) or kind not in _FIELDS:
        raise Invalid({"target": {"type": [f"Choose one of: {', '.join(_FIELDS)}."]}})
    fields = _FIELDS[kind]
    errors = {
        ascii(name)[:100].strip("'"): [f"Unknown field. This type of target has: {', '.join(fields)}."]
        for name in raw
        if name != "type" and name not in fields
    }
    target: dict[str, Any] = {"type": kind}
    for name, (check, default) in fields.items():
        try:
            target[name] = check(_storable(raw.get(name, default)))
        except _Wrong as wrong:
            errors[name] = [str(wrong)]
    if errors := errors or _problems_across_fields(target):
        raise Invalid({"target": errors})
    return target


def summary(target: Mapping[str, Any]) -> str:
    """One short line. It leaves out a URL's credentials and query, where tokens tend to be."""
    if target["type"] == "http":
        url = urlsplit(target["url"])
        line = f"{target['method']} {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    elif target["type"] == "command":
        line = target["command"] if isinstance(target["command"], str) else shlex.join(target["command"])
    else:
        line = target["task"]
    line = " ".join(line.split())
    return line if len(line) <= SUMMARY_WIDTH else line[: SUMMARY_WIDTH - 1] + "…"


def _storable(value: object) -> object:
    _require(value is not _REQUIRED, "This field is required.")
    if problem := json_problem(value):
        raise _Wrong(problem)
    return value


def _problems_across_fields(target: dict[str, Any]) -> dict[str, list[str]]:
    text = _as_json(target)
    if len(text.encode()) > MAX_BYTES:
        largest = max(target, key=lambda name: len(_as_json(target[name])))
        return {largest: [f"A target may take at most {MAX_BYTES:,} bytes as JSON."]}
    if _SECRET.search(text):
        names = [name for name, value in target.items() if _SECRET.search(_as_json(value))]
        return {name: ["Secrets, as in {{secret.NAME}}, are not supported."] for name in names}
    if "authorization" in map(str.lower, target.get("headers", ())) and "@" in urlsplit(target["url"]).netloc:
        return {"url": ["Give credentials in the URL or in an Authorization header, not in both."]}
    return {}


def _require(holds: object, message: str) -> None:
    if not holds:
        raise _Wrong(message)


def _url(value: Any) -> Any:
    _require(isinstance(value, str), "Give a string.")
    _require(len(value) <= MAX_URL, f"A URL may have at most {MAX_URL:,} characters.")
    _require(value.isprintable() and " " not in value, "Percent-encode spaces and control characters.")
    try:
        url = urlsplit(value)
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        raise _Wrong("The host or the port is not valid.") from None
    _require(url.scheme in ("http", "https"), "Begin the URL with http:// or https://.")
    _require(
        _HOST.fullmatch(host) and port != 0 and "\\" not in url.netloc, "The host or the port is not valid."
    )
    return value


def _method(value: Any) -> Any:
    _require(isinstance(value, str) and value.upper() in METHODS, f"Choose one of: {', '.join(METHODS)}.")
    return value.upper()


def _strings_by_name(value: Any) -> dict[str, str]:
    _require(isinstance(value, dict), "Give an object of names and strings.")
    _require(len(value) <= MAX_ENTRIES, f"Give at most {MAX_ENTRIES:,} entries.")
    for name, text in value.items():
        _require(isinstance(text, str), f"The value of {name[:50]!r} must be a string.")
    return dict(value)


def _headers(value: Any) -> Any:
    headers = _strings_by_name(value)
    for name, text in headers.items():
        _require(_HEADER_NAME.fullmatch(name), f"{name[:50]!r} is not a header name.")
        _require(name.lower() not in _OWN_HEADERS, f"Leave out {name}: Tickbook manages that header.")
        _require(text.replace("\t", " ").isprintable(), f"{name} has a line break or a control character.")
        _require(len(text) <= MAX_HEADER, f"{name} may have at most {MAX_HEADER:,} characters.")
    _require(len(set(map(str.lower, headers))) == len(headers), "Two names differ only in letter case.")
    return headers


def _signing_secret(value: Any) -> None:
    _require(value is None, "Signed requests are not supported. Leave this out.")


def _fits_exec(text: str) -> None:
    _require(
        len(text.encode()) <= MAX_ARGUMENT_BYTES, f"A string may have at most {MAX_ARGUMENT_BYTES:,} bytes."
    )


def _command(value: Any) -> Any:
    words = value if isinstance(value, list) else [value]
    _require(all(isinstance(word, str) for word in words), "Give a string, or a list of strings.")
    _require(words and words[0].strip(), "Say what to run.")
    for word in words:
        _fits_exec(word)
    return value


def _stdin(value: Any) -> Any:
    _require(value is None or isinstance(value, str), "Give a string, or null.")
    return value


def _env(value: Any) -> Any:
    env = _strings_by_name(value)
    for name, text in env.items():
        _require(name and "=" not in name, f"{name[:50]!r} is not a variable name.")
        _require(name not in _OWN_VARIABLES, f"Leave out {name}: Tickbook sets it.")
        _fits_exec(name + text)
    return env


def _cwd(value: Any) -> Any:
    if value is not None:
        _require(isinstance(value, str) and value.startswith("/"), "Give an absolute path, or null.")
        _fits_exec(value)
    return value


def _task(value: Any) -> Any:
    parts = value.split(".") if isinstance(value, str) and len(value) <= MAX_TASK_PATH else []
    _require(
        len(parts) > 1 and all(map(str.isidentifier, parts)), "Give a path such as shop.tasks.send_report."
    )
    return value


def _args(value: Any) -> Any:
    _require(isinstance(value, list), "Give a list.")
    return list(value)


def _kwargs(value: Any) -> Any:
    _require(isinstance(value, dict), "Give an object.")
    return dict(value)


# Each field's check and default. Checks copy containers, so that no two targets share a default.
_FIELDS: dict[str, dict[str, tuple[Callable[[Any], Any], object]]] = {
    "http": {
        "url": (_url, _REQUIRED),
        "method": (_method, "POST"),
        "headers": (_headers, {}),
        "body": (lambda body: body, None),
        "signing_secret": (_signing_secret, None),
    },
    "command": {
        "command": (_command, _REQUIRED),
        "stdin": (_stdin, None),
        "env": (_env, {}),
        "cwd": (_cwd, None),
    },
    "python": {"task": (_task, _REQUIRED), "args": (_args, []), "kwargs": (_kwargs, {})},
}
