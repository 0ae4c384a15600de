"""Stops an operator from reading a secret by sending it to a server of their own.

Once a secret is in use, only the account that set its value, or one that may run code on the workers
(and so can read it anyway), may send it to a further host.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from jobs.models.secret_use import SecretUse
from jobs.people import roles
from runs.access.callers import Caller
from runs.errors import Forbidden
from runs.formats.storable import compact_json
from runs.models import Secret
from runs.models.states import Kind
from runs.targets.placeholders import PLACEHOLDER, secret_names_in

_NO_HOST = ""
_NAMES_PER_QUERY = 10_000  # SQLite limits a statement's parameters.
_MAX_HOST_LENGTH = 500  # PostgreSQL limits the size of an index entry.


class SecretDestination(NamedTuple):
    team_id: int
    name: str
    host: str


def record_uses(caller: Caller, rows: Iterable[Mapping[str, Any]]) -> None:
    """Record where these rows of jobs or default alerts send secrets. Call it in their transaction.

    Raises Forbidden if the caller may not send one there. Rows that name no secret cost no query.
    """
    field_of = {use: field for row in rows for field, use in uses_in(row)}
    if not field_of:
        return
    team_ids, names = {use.team_id for use in field_of}, sorted({use.name for use in field_of})
    stored = SecretUse.objects.filter(team_id__in=team_ids).values_list(*SecretDestination._fields)
    batches = (names[start : start + _NAMES_PER_QUERY] for start in range(0, len(names), _NAMES_PER_QUERY))
    known = {SecretDestination(*row) for batch in batches for row in stored.filter(name__in=batch)}
    new = sorted(field_of.keys() - known)
    if not (caller.may(roles.USE_COMMAND) or caller.may(roles.USE_PYTHON)):
        in_use = {(use.team_id, use.name) for use in known}
        for use in new:
            if use.host and (use.team_id, use.name) in in_use:
                _refuse_if_set_by_another(caller, use, field_of[use])
    SecretUse.objects.bulk_create([SecretUse(**use._asdict()) for use in new], ignore_conflicts=True)


def uses_in(row: Mapping[str, Any]) -> Iterator[tuple[str, SecretDestination]]:
    """Yield each use of a secret in a row, with the field that it is in."""
    target_json, alerts_json = row.get("target_json") or "", row["alerts_json"]
    # These text searches avoid parsing the JSON of the many jobs that use no secret.
    if "secret." in target_json or '"signing_secret":"' in target_json:
        for name, host in _in_target(json.loads(target_json)):
            yield "target", SecretDestination(row["team_id"], name, host)
    if "secret." in alerts_json:
        for url in json.loads(alerts_json)["webhooks"]:
            for name, host in _in_request(url, {}, None):
                yield "alerts", SecretDestination(row["team_id"], name, host)


def _in_target(target: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the name of each secret that the target uses, with the host that receives it."""
    if target["type"] == Kind.COMMAND:
        yield from ((name, _NO_HOST) for name in secret_names_in(compact_json(target["env"])))
    elif target["type"] == Kind.HTTP:
        yield from _in_request(target["url"], target["headers"], target["body"])
        if target["signing_secret"]:
            yield target["signing_secret"], _NO_HOST


def _in_request(url: str, headers: Mapping[str, str], body: Any) -> Iterator[tuple[str, str]]:
    if whole := PLACEHOLDER.fullmatch(url):
        yield whole[1], _NO_HOST  # A secret that is the whole URL is sent only to its own host.
        host, url = f"the URL in the secret {whole[1]}", ""
    else:
        host = urlsplit(url).hostname or url
    # Many sites may share one address, so a Host header is part of the destination.
    host += "".join(f" (as {value})" for name, value in headers.items() if name.lower() == "host")
    for name in secret_names_in(compact_json([url, headers, body])):
        yield name, host[:_MAX_HOST_LENGTH]


def _refuse_if_set_by_another(caller: Caller, use: SecretDestination, field: str) -> None:
    if Secret.objects.filter(team_id=use.team_id, name=use.name).exclude(updated_by=caller.name).exists():
        message = (
            f"The secret {use.name} has not been sent to {use.host} before, and someone else set its value. "
            "Set its value again yourself, or ask that person or a developer to save this."
        )
        raise Forbidden({field: message})
