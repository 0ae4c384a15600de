"""The folder that holds what Tickbook generates. Only `migrate`, which `up` calls, creates anything."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from runs.encryption_keys import parse
from scheduler_project.config.environment import BadSetting, read

SECRET_KEY_FILE = "secret_key"
ENCRYPTION_KEYS_FILE = "encryption_keys"


def stored_key(file: Path) -> str:
    """Empty if there is none that this user may read: schedulers and workers do without."""
    try:
        return file.read_text().strip()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return ""
    except (OSError, ValueError) as error:
        raise BadSetting("TICKBOOK_DATA_DIR", f"cannot read {file}: {error}") from None


def encryption_keys(folder: Path) -> list[str]:
    file = folder / ENCRYPTION_KEYS_FILE
    try:
        return read("TICKBOOK_ENCRYPTION_KEYS", parse, []) or parse(stored_key(file))
    except ValueError as error:
        raise BadSetting("TICKBOOK_ENCRYPTION_KEYS", f"not set, and in {file} {error}") from None


def create_key(file: Path) -> str:
    """Of several processes that start together one links its finished draft, and all read that one."""
    create_folder(file.parent)
    with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:  # Made with mode 0600.
        print(secrets.token_urlsafe(50), file=draft, flush=True)
        os.fsync(draft.fileno())  # Secrets that are committed must not outlast their key.
        with suppress(FileExistsError):
            file.hardlink_to(draft.name)
    return file.read_text().strip()


def create_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
