"""What a target may say. `clean` is the only way in, so the executors can trust what is stored."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from runs.errors import Invalid
from runs.formats.humanize import one_line
from runs.formats.storable import compact_json, json_problem
from runs.targets.placeholders import (
    PLACEHOLDER,
    SECRET_NAME,
    SECRET_NAME_PATTERN,
    SECRET_NAME_RULE,
    is_malformed,
)
from runs.targets.redaction import redact_text

MAX_BYTES = 1024 * 1024
MAX_URL = 8000
MAX_HEADER = 16_000
MAX_ARGUMENT_BYTES = 100_000  # Linux refuses a single argument or variable above 128 KiB.
MAX_ENTRIES = 1000
MAX_TASK_PATH = 500
MAX_PLACEHOLDERS = 100
SUMMARY_WIDTH = 120

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
CRONS = ("debian", "cronie", "busybox")
# Directory services put . @ and backslashes in names.
USER_NAME = re.compile(r"\A[A-Za-z0-9_][A-Za-z0-9_.@\\-]{0,98}\$?\Z")
USER_NAME_RULE = "Give the name of a Unix user, such as www-data."
_FACTS = ("run-id", "job-id", "scheduled-for", "attempt")
_FRAMING_HEADERS = {"connection", "content-length", "expect", "transfer-encoding", "upgrade"}
_OWN_HEADERS = {"idempotency-key", *(f"tickbook-{fact}" for fact in _FACTS), *_FRAMING_HEADERS}
_OWN_VARIABLES = {f"TICKBOOK_{fact.upper().replace('-', '_')}" for fact in ("idempotency-key", *_FACTS)}
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}")
_HOST = re.compile(r"[A-Za-z0-9_.-]{1,254}|[0-9a-f.]*:[0-9a-f:.]+")
_SIGNATURE_HEADERS = {"webhook-id", "webhook-timestamp", "webhook-signature"}
_SIGNING_KEY = re.compile(r"whsec_[A-Za-z0-9+/=]{20}")
_SECRET = re.compile(r"\{\{ *secret\.")
_SECRET_NAMES = re.compile(rf'secret(?:\.|": ?")({SECRET_NAME_PATTERN})(?: *\}}\}}|")')  # or a signing_secret
_TAKE_SECRETS = ("url", "headers", "body", "env")
_WHERE_SECRETS_STAND = (
    "{{secret.NAME}} may stand only in a URL, a header's value, a body's strings or a value in env. "
    "A command can read it from a variable in env."
)
_TOO_LARGE = f"A target may take at most {MAX_BYTES:,} bytes as JSON."
_MALFORMED = "Write a secret as {{secret.NAME}}, with a name of up to 100 letters, digits and _ . -."
_ORIGIN = re.compile(r"([^/?#]*)(?://(?:[^/?#]*@)?([^/?#]*))?")
_REQUIRED = object()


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
        for name in islice(raw, 50)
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


def with_defaults(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored target with the fields that an earlier release did not have."""
    if stored.get("type") != "command":
        return stored
    return stored | {name: stored.get(name) for name in ("user", "cron_env")}


def summarize(target: Mapping[str, Any]) -> str:
    """One short line. It leaves out credentials, and a URL's query, where tokens tend to be."""
    if target["type"] == "http" and PLACEHOLDER.fullmatch(target["url"]):
        line = f"{target['method']} {target['url']}"
    elif target["type"] == "http":
        url = urlsplit(target["url"])
        line = f"{target['method']} {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    elif target["type"] == "command":
        line = target["command"] if isinstance(target["command"], str) else shlex.join(target["command"])
    else:
        line = target["task"]
    return one_line(redact_text(line), SUMMARY_WIDTH)


def secret_names_in_json(target_json: str) -> list[str]:
    """Without parsing, for this is asked of every claim. It may give too many names, but never too few."""
    return _SECRET_NAMES.findall(target_json)


def url_problem(text: str) -> str | None:
    """Why a request cannot go there, in words that quote none of it."""
    if len(text) > MAX_URL:
        return f"A URL may have at most {MAX_URL:,} characters."
    if not text.isprintable() or " " in text:
        return "Percent-encode spaces and control characters."
    try:
        url = urlsplit(text)
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        return "The host or the port is not valid."
    if url.scheme not in ("http", "https"):
        return "Begin the URL with http:// or https://."
    sound = _HOST.fullmatch(host) and port != 0 and "\\" not in url.netloc
    return None if sound else "The host or the port is not valid."


def fits_header(text: str) -> bool:
    return text.replace("\t", " ").isprintable()


def _storable(value: object) -> object:
    _require(value is not _REQUIRED, "This field is required.")
    if problem := json_problem(value):
        raise _Wrong(problem)
    # Checked before the exact size, because writing many megabytes as JSON takes many times their memory.
    _require(sum(len(text) for text, _ in _strings(value)) <= MAX_BYTES, _TOO_LARGE)
    return value


def _problems_across_fields(target: dict[str, Any]) -> dict[str, list[str]]:
    text = compact_json(target)
    if len(text.encode()) > MAX_BYTES:
        largest = max(target, key=lambda name: len(compact_json(target[name])))
        return {largest: [_TOO_LARGE]}
    # A task's arguments are an application's data, perhaps its users' text, and are never filled in.
    if target["type"] != "python" and "{{" in text and (problems := _problems_with_placeholders(target)):
        return problems
    headers = set(map(str.lower, target.get("headers", ())))
    if "authorization" in headers and "@" in urlsplit(target["url"]).netloc:
        return {"url": ["Give credentials in the URL or in an Authorization header, not in both."]}
    if target.get("signing_secret") and (taken := headers & _SIGNATURE_HEADERS):
        return {"headers": [f"Leave out {min(taken)}: Tickbook sets it on a signed request."]}
    return {}


def _problems_with_placeholders(target: dict[str, Any]) -> dict[str, list[str]]:
    problems, count = {}, 0
    for field, value in target.items():
        for text, is_key in _strings(value):
            if is_key or field not in _TAKE_SECRETS:
                if _SECRET.search(text):
                    problems[field] = [_WHERE_SECRETS_STAND]
            elif is_malformed(text):
                problems[field] = [_MALFORMED]
            elif (count := count + len(PLACEHOLDER.findall(text))) > MAX_PLACEHOLDERS:
                return {field: [f"A target may use secrets in at most {MAX_PLACEHOLDERS} places."]}
    return problems


def _strings(value: Any) -> Iterator[tuple[str, bool]]:
    """Each string within, and whether it is an object's key."""
    if isinstance(value, str):
        yield value, False
    elif isinstance(value, dict):
        yield from ((key, True) for key in value)
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member)


def _require(holds: object, message: str) -> None:
    if not holds:
        raise _Wrong(message)


def _url(value: Any) -> Any:
    _require(isinstance(value, str), "Give a string.")
    plain = value
    if "{{" in value:
        if PLACEHOLDER.fullmatch(value):
            return value
        _require(not is_malformed(value), _MALFORMED)
        _require(
            not any(PLACEHOLDER.search(part) for part in _ORIGIN.findall(value)[0]),
            "A secret may be the whole URL, or stand in its path, query or credentials; not in its host.",
        )
        plain = PLACEHOLDER.sub(lambda found: "x" * len(found[0]), value)
    if problem := url_problem(plain):
        raise _Wrong(problem)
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
        _require(fits_header(text), f"{name} has a line break or a control character.")
        _require(len(text) <= MAX_HEADER, f"{name} may have at most {MAX_HEADER:,} characters.")
    _require(len(set(map(str.lower, headers))) == len(headers), "Two names differ only in letter case.")
    return headers


def _signing_secret(value: Any) -> Any:
    if value is not None:
        _require(isinstance(value, str), "Give the name of a secret, or null.")
        _require(
            not _SIGNING_KEY.match(value), "Store the key as a secret, and give that secret's name here."
        )
        _require(SECRET_NAME.match(value), f"Give the bare name of a secret, or null. {SECRET_NAME_RULE}")
    return value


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


def _user(value: Any) -> Any:
    _require(value is None or (isinstance(value, str) and USER_NAME.match(value)), USER_NAME_RULE)
    return value


def _cron_env(value: Any) -> Any:
    _require(value is None or value in CRONS, f"Give null, or one of: {', '.join(CRONS)}.")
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
        "user": (_user, None),
        "cron_env": (_cron_env, None),
    },
    "python": {"task": (_task, _REQUIRED), "args": (_args, []), "kwargs": (_kwargs, {})},
}
