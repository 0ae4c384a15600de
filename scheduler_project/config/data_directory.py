"""TICKBOOK_DATA_DIR, which holds generated keys. Only `migrate`, which `up` calls, creates anything there."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from runs.secrets.encryption_keys import parse
from scheduler_project.config.environment import BadSetting, read

SECRET_KEY_FILE = "secret_key"
ENCRYPTION_KEYS_FILE = "encryption_keys"


def stored_key(file: Path) -> str:
    """Return the file's text, or "" if this user cannot read it. Schedulers and workers do without."""
    try:
        return file.read_text().strip()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return ""
    except (OSError, ValueError) as error:
        raise BadSetting("TICKBOOK_DATA_DIR", f"cannot read {file}: {error}") from None


def encryption_keys(directory: Path) -> list[str]:
    file = directory / ENCRYPTION_KEYS_FILE
    try:
        return read("TICKBOOK_ENCRYPTION_KEYS", parse, []) or parse(stored_key(file))
    except ValueError as error:
        raise BadSetting("TICKBOOK_ENCRYPTION_KEYS", f"not set, and in {file} {error}") from None


def create_key(file: Path) -> str:
    """Create a key file unless it exists, and return its key.

    Each process writes a draft and then links it, so processes that start together all read the same key.
    """
    create(file.parent)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:  # Its mode is 0600.
        print(secrets.token_urlsafe(50), file=draft, flush=True)
        os.fsync(draft.fileno())  # A crash must not lose the key of secrets that are committed.
        with suppress(FileExistsError):
            file.hardlink_to(draft.name)
    return file.read_text().strip()


def create(directory: Path) -> None:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
