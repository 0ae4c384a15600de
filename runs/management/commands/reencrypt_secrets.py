from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from runs.access.callers import Caller
from runs.db import clock
from runs.management.base import TickbookCommand
from runs.secrets import operations


class Command(TickbookCommand):
    help = "Encrypt every secret under the first of TICKBOOK_ENCRYPTION_KEYS, so the others can be dropped."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--delete-locked",
            action="store_true",
            help="After the loss of a key: delete the secrets that cannot be decrypted, and list them.",
        )

    def handle(self, *args: Any, delete_locked: bool, **options: Any) -> None:
        count, locked = operations.reencrypt()
        self.stdout.write(f"Secrets re-encrypted: {count}.")
        for secret in locked:
            if delete_locked:
                operations.delete(Caller("reencrypt_secrets", clock.now()), secret)
            outcome = "Deleted" if delete_locked else "Cannot be opened"
            self.stdout.write(f"{outcome}: {secret.name}, of the team {secret.team.name!r}.")
        if locked and not delete_locked:
            raise CommandError(
                f"{len(locked)} of the secrets cannot be decrypted. "
                "Add their key to TICKBOOK_ENCRYPTION_KEYS; if it is lost, --delete-locked deletes them."
            )
        self.stdout.write("Every secret is under the first key.")
