"""Keeps a crontab's credentials out of its jobs, as the team's secrets."""

import re
from collections import Counter
from hashlib import blake2b

from django.contrib.auth.models import Group

from jobs.importers.crontab.parser import Setting
from runs.access.callers import Caller
from runs.secrets import keyring, operations
from runs.secrets.decryption import decrypt_for_team
from runs.targets import credentials
from runs.targets.placeholders import PLACEHOLDER

_LONGEST_STEM = 80  # A secret's name has at most 100 characters.


def holds_credential(setting: Setting) -> bool:
    """Return whether the setting is named like a credential, or its value contains one."""
    if not setting.value.strip() or PLACEHOLDER.search(setting.value):
        return False
    named = credentials.is_credential_name(setting.name) and credentials.is_literal(setting.value)
    return named or any(credentials.find_credentials(setting.value))


def why_unstorable(value: str) -> str | None:
    """Return why the value cannot become a secret, so that a dry run can say so too."""
    if problem := keyring.current().problem:
        return f"That needs the key that the workers have. {problem}"
    if len(value.encode()) > operations.MAX_VALUE_BYTES:
        return f"A secret may have at most {operations.MAX_VALUE_BYTES:,} bytes."
    return None


class SetSecrets:
    """The secrets of one crontab. Their names include the set's, since each machine has its own values."""

    def __init__(self, set_name: str) -> None:
        self._set_name = set_name
        self._names: dict[tuple[str, str], str] = {}
        self._counts = Counter[str]()

    def __bool__(self) -> bool:
        return bool(self._names)

    def add(self, setting: Setting) -> str:
        """Return the name of the secret that will hold the setting's value."""
        if (setting.name, setting.value) not in self._names:
            self._counts[setting.name] += 1
            count = self._counts[setting.name]
            self._names[setting.name, setting.value] = self._stem(setting.name) + f"-{count}" * (count > 1)
        return self._names[setting.name, setting.value]

    def store(self, caller: Caller, team: str) -> None:
        """Create or replace each secret whose value is new."""
        team_id = Group.objects.get_or_create(name=team)[0].pk
        stored = decrypt_for_team(team_id, set(self._names.values()))
        for (_, value), name in self._names.items():
            if stored.get(name) != value:
                operations.put(caller, name, value, team)

    def _stem(self, variable: str) -> str:
        exact = f"crontab.{self._set_name}.{variable}"
        stem = re.sub(r"[^\w.-]", "_", exact, flags=re.ASCII)[:_LONGEST_STEM]
        if stem == exact and variable.isidentifier():
            return stem
        # Two sets or variables that differ only in what was replaced must not share a secret.
        return f"{stem}.{blake2b(repr((self._set_name, variable)).encode(), digest_size=4).hexdigest()}"
