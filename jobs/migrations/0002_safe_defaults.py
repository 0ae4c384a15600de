import django.db.models.deletion
from django.db import migrations, models

from runs.db import migration_steps

# These models keep their tables, so that processes of version 0.1.0 work during an upgrade.
RENAMED_MODELS = [
    ("Backlog", "CatchUpRange"),
    ("Entry", "JobSearchRow"),
    ("Event", "AuditEvent"),
    ("Membership", "JobSetMember"),
    ("ZoneRules", "TzdataVersion"),
]


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("tickbook_jobs", "0001_initial"),
    ]

    operations = [
        migrations.RunPython(migration_steps.limit_lock_waits, migrations.RunPython.noop),
        *(migrations.AlterModelTable(old, f"tickbook_jobs_{old.lower()}") for old, _ in RENAMED_MODELS),
        *(migrations.RenameModel(old, new) for old, new in RENAMED_MODELS),
        migrations.CreateModel(
            name="ClockState",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("latest", models.DateTimeField()),
                ("last_event_id", models.BigIntegerField(default=0)),
                ("went_back_at", models.DateTimeField(null=True)),
                ("went_back_from", models.DateTimeField(null=True)),
                ("ran_early", models.IntegerField(default=0)),
                ("rewound_to", models.BigIntegerField(null=True)),
            ],
            options={
                "db_table": "tickbook_jobs_clockwatch",
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="job",
            name="stop_grace_seconds",
            field=models.FloatField(db_default=10, default=10),
        ),
        migrations.AddField(
            model_name="jobset",
            name="crontab_options",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="jobset",
            name="version",
            field=models.IntegerField(db_default=0, default=0),
        ),
        migrations.CreateModel(
            name="EarlierResult",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.UUIDField()),
                ("scheduled_for", models.DateTimeField()),
                ("succeeded", models.BooleanField()),
                ("noted_at", models.DateTimeField()),
                (
                    "dependency",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tickbook_jobs.dependency",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["dependency", "scheduled_for"], name="tickbook_result_by_time"),
                    models.Index(fields=["noted_at"], name="tickbook_result_expiring"),
                ],
            },
        ),
        migrations.CreateModel(
            name="SecretUse",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("host", models.TextField()),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("team", "name", "host"), name="tickbook_secret_use")
                ],
            },
        ),
    ]
