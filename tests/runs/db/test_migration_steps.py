"""The slow steps of a migration block no work, and are safe to repeat after an interruption."""

from functools import partial

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder

from jobs import operations
from runs.db import migration_steps
from runs.models import Run
from runs.targets.http import MAX_URL
from tests.support.racing import PATIENCE, blocked, in_thread, uncommitted
from tests.support.stepping import TARGET

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]

INDEX = "tickbook_run_ready_by_team"
migrate = partial(call_command, "migrate", verbosity=0)


def forget_index_migrations():
    MigrationRecorder.Migration.objects.filter(name__endswith="_shared_fleet_indexes").delete()


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.description and cursor.fetchall()


def run_now(world, target=TARGET):
    return operations.run_now(world.caller, world.job(every=1000, target=target).pk)[0]


def test_a_second_pass_builds_what_is_missing_and_fills_the_hosts_of_unfinished_runs(world, monkeypatch):
    monkeypatch.setattr(migration_steps, "_RUNS_PER_BATCH", 2)
    run_now(world)
    world.work()
    run_now(world, {"type": "command", "command": 'echo "url":"https://example.com/"'})
    for url in (
        "https://a.example/",
        "https://B.example:8443/",
        f"https://u:{'p' * (MAX_URL - 50)}@c.example/",
    ):
        run = run_now(world, {"type": "http", "url": url})
        Run.objects.filter(pk=run.pk).update(target_json=run.read_target_json(), stored_target=None)
    Run.objects.update(host="")
    execute(f"DROP INDEX {INDEX}")
    forget_index_migrations()

    migrate()

    hosts = Run.objects.order_by("id").values_list("host", flat=True)
    assert list(hosts) == ["", "", "a.example", "b.example:8443", "c.example"]
    with connection.cursor() as cursor:
        built = connection.introspection.get_constraints(cursor, Run._meta.db_table)
    assert built.keys() >= {index.name for index in Run._meta.indexes}
    assert "tickbook_run_ready" not in built


@pytest.mark.postgres
def test_runs_start_while_an_index_is_built_and_an_interrupted_build_is_made_good(world):
    run = run_now(world)
    execute(f"DROP INDEX {INDEX}")
    forget_index_migrations()
    valid = f"SELECT indisvalid FROM pg_index WHERE indexrelid = '{INDEX}'::regclass"

    # The build waits for this transaction after it has created the index.
    with uncommitted(lambda: Run.objects.filter(pk=0).update(priority=1)):
        migration = blocked(migrate)
        assert in_thread(world.claim).result(PATIENCE) == [run.pk]
        execute(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index"
            " WHERE datname = current_database()"
        )
        with pytest.raises(OperationalError, match="cancel"):
            migration.result(PATIENCE)
    assert execute(valid) == [(False,)]

    migrate()
    assert execute(valid) == [(True,)]
    assert execute("SELECT conname FROM pg_constraint WHERE NOT convalidated") == []
