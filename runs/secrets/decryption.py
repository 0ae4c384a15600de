"""Decrypts secrets for workers and for the sender of alerts. No view may return these values."""

import logging
from collections.abc import Collection, Mapping

from django import db
from django.db.models import QuerySet

from runs.models import Secret
from runs.secrets import keyring
from runs.targets.placeholders import SecretValues, UnusableSecret

logger = logging.getLogger(__name__)

_BATCH_SIZE = 10_000  # SQLite limits the number of parameters in a statement.


def decrypt_for_team(team_id: int, names: Collection[str]) -> SecretValues:
    """Return the team's secrets. One that is missing or unreadable raises only when it is looked up."""
    return decrypt_for_teams({team_id: names})[team_id]


def decrypt_for_teams(wanted: Mapping[int, Collection[str]]) -> dict[int, SecretValues]:
    """Return the named secrets of several teams, by team id, with one query."""
    values: dict[int, dict[str, str]] = {team_id: {} for team_id in wanted}
    problems: dict[int, dict[str, str]] = {team_id: {} for team_id in wanted}
    names, keys = list(set[str]().union(*wanted.values())), keyring.current()
    for start in range(0, len(names), _BATCH_SIZE):
        rows = Secret.objects.filter(team_id__in=list(wanted), name__in=names[start : start + _BATCH_SIZE])
        for team_id, name, key_id, sealed in rows.values_list("team_id", "name", "key_id", "sealed"):
            if name in wanted[team_id]:
                try:
                    values[team_id][name] = keys.decrypt(team_id, name, key_id, sealed)
                except UnusableSecret as error:
                    problems[team_id][name] = error.why
    return {team_id: SecretValues(values[team_id], problems[team_id]) for team_id in wanted}


def locked_secrets() -> QuerySet[Secret]:
    """Return the secrets whose encryption key this process lacks."""
    return Secret.objects.exclude(key_id__in=keyring.current().ids)


def warn_if_locked() -> None:
    """Log an error at start-up if a key is missing. The process still does the work that needs no secret."""
    try:
        count = locked_secrets().count()
    except db.Error as error:
        logger.warning("Could not check the keys of the stored secrets: %s", " ".join(str(error).split()))
        db.connection.close()
        return
    if count:
        logger.error(
            "This process cannot decrypt %d of the stored secrets, so what uses them will fail. %s "
            "Give every machine the keys that they were saved with; a generated one is in the file "
            "encryption_keys, in the data directory of the machine that made it.",
            count,
            keyring.current().problem or "Their key is not in TICKBOOK_ENCRYPTION_KEYS.",
        )
