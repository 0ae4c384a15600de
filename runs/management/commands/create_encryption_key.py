from typing import Any

from runs.management.base import TickbookCommand
from runs.secrets import encryption_keys


class Command(TickbookCommand):
    help = "Print a new key for TICKBOOK_ENCRYPTION_KEYS. It stores nothing, and needs no database."

    def prepare_database(self, options: dict[str, Any]) -> None:
        pass

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(encryption_keys.generate())
