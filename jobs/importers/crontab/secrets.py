"""Store the credentials in a crontab's settings as the team's secrets, so that its jobs do not hold them."""

import re
from collections import Counter
from hashlib import blake2b

from django.contrib.auth.models import Group

from jobs.importers.crontab.parser import SettingLine
from jobs.importers.parsed_file import InvalidFile
from runs.access.callers import Caller
from runs.secrets import keyring, operations
from runs.secrets.decryption import decrypt_for_team
from runs.targets import credentials
from runs.targets.placeholders import PLACEHOLDER

_MAX_BASE_NAME_LENGTH = 80  # A secret's name has at most 100 characters, suffixes included.


def holds_credential(setting: SettingLine) -> bool:
    if not setting.value.strip() or PLACEHOLDER.search(setting.value):
        return False
    named = credentials.is_credential_name(setting.name) and credentials.is_literal(setting.value)
    return named or any(credentials.find_credentials(setting.value))


class CrontabSecrets:
    """The secrets of one crontab. Their names include the set's, because each machine has its own values."""

    def __init__(self, set_name: str) -> None:
        self._set_name = set_name
        self._names: dict[tuple[str, str], str] = {}  # By variable and value.
        self._counts = Counter[str]()

    def add(self, setting: SettingLine) -> str:
        """Return the name of the secret for this setting. It validates here, so that a dry run does too."""
        number, variable, value = setting
        if problem := keyring.current().problem:
            message = f"A credential is stored as a secret, which needs the workers' key. {problem}"
            raise InvalidFile.at(number, message, variable)
        if len(value.encode()) > operations.MAX_VALUE_BYTES:
            message = f"A credential is stored as a secret, of at most {operations.MAX_VALUE_BYTES:,} bytes."
            raise InvalidFile.at(number, message, variable)
        if (variable, value) not in self._names:
            self._counts[variable] += 1
            count = self._counts[variable]
            self._names[variable, value] = self._base_name(variable) + (f"-{count}" if count > 1 else "")
        return self._names[variable, value]

    def store(self, caller: Caller, team: str) -> None:
        """Create or replace each secret whose value is new."""
        if not self._names:
            return
        team_id = Group.objects.get_or_create(name=team)[0].pk
        stored = decrypt_for_team(team_id, set(self._names.values()))
        for (_, value), name in self._names.items():
            if stored.get(name) != value:
                operations.put(caller, name, value, team)

    def _base_name(self, variable: str) -> str:
        exact = f"crontab.{self._set_name}.{variable}"
        name = re.sub(r"[^\w.-]", "_", exact, flags=re.ASCII)[:_MAX_BASE_NAME_LENGTH]
        if name == exact and variable.isidentifier():
            return name
        # Two sets or variables that differ only in the replaced characters must not share a secret.
        return f"{name}.{blake2b(repr((self._set_name, variable)).encode(), digest_size=4).hexdigest()}"
