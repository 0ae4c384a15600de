"""Reading values, for whoever sends or executes. Nothing that answers a user may return one."""

import logging
from collections.abc import Collection, Mapping

from django import db
from django.db.models import QuerySet

from runs.models import Secret
from runs.secrets import keyring
from runs.targets.placeholders import SecretValues, UnusableSecret

logger = logging.getLogger(__name__)

_NAMES_AT_ONCE = 10_000  # SQLite limits a statement's parameters


def decrypt_for_team(team_id: int, names: Collection[str]) -> SecretValues:
    """One that is missing or cannot be opened raises Unusable when it is filled in, and not here."""
    return decrypt_for_teams({team_id: names})[team_id]


def decrypt_for_teams(wanted: Mapping[int, Collection[str]]) -> dict[int, SecretValues]:
    """The same for several teams, by their ids, in one query."""
    opened: dict[int, dict[str, str]] = {team_id: {} for team_id in wanted}
    problems: dict[int, dict[str, str]] = {team_id: {} for team_id in wanted}
    names, keys = list(set[str]().union(*wanted.values())), keyring.current()
    for start in range(0, len(names), _NAMES_AT_ONCE):
        rows = Secret.objects.filter(team_id__in=list(wanted), name__in=names[start : start + _NAMES_AT_ONCE])
        for team_id, name, key_id, sealed in rows.values_list("team_id", "name", "key_id", "sealed"):
            if name in wanted[team_id]:
                try:
                    opened[team_id][name] = keys.open(team_id, name, key_id, sealed)
                except UnusableSecret as error:
                    problems[team_id][name] = error.why
    return {team_id: SecretValues(opened[team_id], problems[team_id]) for team_id in wanted}


def locked_secrets() -> QuerySet[Secret]:
    """Those whose key this process lacks."""
    return Secret.objects.exclude(key_id__in=keyring.current().ids)


def warn_if_locked() -> None:
    """For a process that is starting. It goes on: what needs no secret is not affected."""
    try:
        count = locked_secrets().count()
    except db.Error as error:
        logger.warning("Could not check the keys of the stored secrets: %s", " ".join(str(error).split()))
        db.connection.close()
        return
    if count:
        logger.error(
            "This process cannot open %d of the stored secrets, so what uses them will fail. %s "
            "Give every machine the keys that they were saved with; a generated one is in the file "
            "encryption_keys, in the data folder of the machine that made it.",
            count,
            keyring.current().problem or "Their key is not in TICKBOOK_ENCRYPTION_KEYS.",
        )
