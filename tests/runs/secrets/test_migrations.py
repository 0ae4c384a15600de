"""What the migrations do with rows that the first release stored."""

from types import SimpleNamespace

from django.apps import apps
from django.db import connection

from jobs import data_migrations
from jobs.alerts.operations import set_default
from jobs.models import AuditEvent
from jobs.models.secret_use import SecretUse
from tests.support.stepping import TARGET


def migrate_with(step):
    step(apps, SimpleNamespace(connection=connection))


def test_credentials_are_removed_from_stored_audit_events(world):
    def changes(value):
        return {
            "target": {"before": TARGET | {"headers": {"Authorization": value}}, "after": TARGET},
            "alerts": {"before": None, "after": {"emails": [], "webhooks": [f"https://example.com/{value}"]}},
            "priority": {"before": 0, "after": 1},
        }

    old = {"job_id": 1, "action": "edited", "actor": "ada", "at": world.now, "changes": changes("hunter2")}
    AuditEvent.objects.bulk_create([AuditEvent(**old) for _ in range(101)])
    migrate_with(data_migrations.redact_audit_trail)
    assert list(AuditEvent.objects.values_list("changes", flat=True)) == [changes("***")] * 101


def test_the_hosts_of_stored_jobs_are_recorded(world):
    world.job(60, target={"type": "http", "url": "https://shop.example.com/?k={{secret.A}}"})
    world.job(60, target={"type": "command", "command": "dump", "env": {"P": "{{secret.B}}"}})
    world.job(60, target=TARGET | {"signing_secret": "C"})
    set_default(world.caller, None, {"webhooks": ["https://chat.example.com/{{secret.D}}"]})
    SecretUse.objects.all().delete()
    migrate_with(data_migrations.record_secret_uses)
    uses = dict(SecretUse.objects.values_list("name", "host"))
    assert uses == {"A": "shop.example.com", "B": "", "C": "", "D": "chat.example.com"}
