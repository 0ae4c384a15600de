"""Fill in the runs' hosts, and build the indexes, while the fleet keeps working."""

from django.db import migrations, models

from runs.db import migration_steps


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("tickbook_runs", "0004_shared_fleet"),
    ]

    operations = [
        migrations.RunPython(migration_steps.fill_hosts, migrations.RunPython.noop),
        migration_steps.AddIndex(
            model_name="runended",
            index=models.Index(
                condition=models.Q(("team_id", 0), _negated=True),
                fields=["team_id", "at", "id"],
                name="tickbook_notice_by_team",
            ),
        ),
        migration_steps.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("stage", "ready")),
                fields=["queue", "kind", "lane", "-priority", "-team", "due_at", "id"],
                name="tickbook_run_ready_by_priority",
            ),
        ),
        migration_steps.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("stage", "ready")),
                fields=["queue", "kind", "lane", "-team", "-host", "-priority", "due_at", "id"],
                name="tickbook_run_ready_by_team",
            ),
        ),
        migration_steps.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", True), models.Q(("limit_key", ""), _negated=True)),
                fields=["team", "limit_key", "stage", "queue", "kind", "lane", "-priority", "due_at", "id"],
                name="tickbook_run_keyed",
            ),
        ),
        migration_steps.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("stage", "delayed"), models.Q(("team_id", 0), _negated=True)),
                fields=["team", "ready_at"],
                name="tickbook_run_delayed_by_team",
            ),
        ),
        migration_steps.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("despite_pause", True), ("stage", "held")),
                fields=["job_id", "scheduled_for", "id"],
                name="tickbook_run_despite_pause",
            ),
        ),
        migration_steps.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", False), ("has_turn", True), ("overlap", "allow")),
                fields=["finished_at"],
                name="tickbook_run_spent_turn",
            ),
        ),
        migration_steps.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("stored_target__isnull", False)),
                fields=["stored_target"],
                name="tickbook_run_stored_target",
            ),
        ),
        # Claims use this index until those above are complete.
        migration_steps.RemoveIndex(
            model_name="run",
            name="tickbook_run_ready",
        ),
        migration_steps.ValidateConstraint(
            model_name="run",
            name="tickbook_run_stage",
        ),
    ]
