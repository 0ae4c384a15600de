"""System checks of the `default` database. They read its settings, and never connect."""

import re
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.core.checks import CheckMessage, Error, Warning
from django.db import DEFAULT_DB_ALIAS, connection, router
from django.db.models import Model

from runs.db.engines import READ_COMMITTED

_OPTIONS = "DATABASES['default']['OPTIONS']"
_WAL = re.compile(r"journal_mode\s*[=(]\s*['\"]?wal", re.IGNORECASE)


def check_database(**_: Any) -> Iterator[CheckMessage]:
    if connection.vendor not in ("postgresql", "sqlite"):
        engine = connection.settings_dict["ENGINE"]
        message = f"Tickbook keeps its tables in the default database, and does not support {engine}."
        yield Error(message, hint="Use PostgreSQL or SQLite.", id="tickbook.E005")
        return
    if connection.settings_dict["TIME_ZONE"] not in (None, "UTC", "Etc/UTC"):
        yield Error(
            "Tickbook needs the default database to keep times in UTC.",
            hint="Remove DATABASES['default']['TIME_ZONE']. The setting TIME_ZONE may be anything.",
            id="tickbook.E007",
        )
    if labels := sorted({model._meta.app_label for model in apps.get_models() if _is_routed_away(model)}):
        yield Error(
            f"A database router sends models of {', '.join(labels)} away from the default database.",
            hint="Have it choose 'default' for Tickbook's models and for groups, for reads too.",
            id="tickbook.E008",
        )


def check_database_options(**_: Any) -> Iterator[CheckMessage]:
    """Check the project's own connections. Schedulers and workers set the options of theirs."""
    options = connection.settings_dict["OPTIONS"]
    if connection.vendor == "sqlite":
        yield from _check_sqlite(options)
    if connection.vendor == "postgresql" and options.get("isolation_level", READ_COMMITTED) > READ_COMMITTED:
        yield Warning(
            "Tickbook's locking is made for READ COMMITTED. At a stricter level, changes to jobs can fail.",
            hint=f"Remove 'isolation_level' from {_OPTIONS}.",
            id="tickbook.W002",
        )


def _check_sqlite(options: dict[str, Any]) -> Iterator[CheckMessage]:
    if str(options.get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
        yield Error(
            "With SQLite's deferred transactions, changes to jobs and runs fail with 'database is locked'.",
            hint=f"Add 'transaction_mode': 'IMMEDIATE' and 'timeout': 30 to {_OPTIONS}.",
            id="tickbook.E006",
        )
    if not (_WAL.search(options.get("init_command", "")) or getattr(connection, "migrates_to_wal", False)):
        yield Warning(
            "Unless SQLite is in WAL mode, each reader holds up Tickbook's schedulers and workers.",
            hint=f"Add 'init_command': 'PRAGMA journal_mode=WAL' to {_OPTIONS}.",
            id="tickbook.W001",
        )


def _is_routed_away(model: type[Model]) -> bool:
    """Return whether Tickbook needs this model, and a router keeps it from the default database."""
    if model._meta.app_label not in ("tickbook_jobs", "tickbook_runs") and model._meta.label != "auth.Group":
        return False
    aliases = {router.db_for_read(model), router.db_for_write(model)}
    return aliases != {DEFAULT_DB_ALIAS} or not router.allow_migrate_model(DEFAULT_DB_ALIAS, model)
