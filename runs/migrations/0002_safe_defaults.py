import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from runs.db import migration_steps

# These models keep their tables, so that processes of version 0.1.0 work during an upgrade.
RENAMED_MODELS = [
    ("Allowance", "RequestCount"),
    ("Finding", "AlertSignal"),
    ("Minute", "CounterMinute"),
    ("Notice", "RunEnded"),
    ("Nudge", "OverlapCheck"),
    ("Tally", "CounterDelta"),
    ("Total", "CounterTotal"),
]


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("tickbook_runs", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RunPython(migration_steps.limit_lock_waits, migrations.RunPython.noop),
        *(migrations.AlterModelTable(old, f"tickbook_runs_{old.lower()}") for old, _ in RENAMED_MODELS),
        *(migrations.RenameModel(old, new) for old, new in RENAMED_MODELS),
        migrations.CreateModel(
            name="Draft",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField()),
                ("typed", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LoginKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("value", models.CharField(max_length=32, unique=True)),
            ],
            options={
                "verbose_name": "console login",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="PausedJob",
            fields=[
                ("job_id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(db_index=True)),
                ("outcome", models.TextField(default="")),
                ("page", models.TextField(default="")),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="runended",
            name="behind_schedule",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="process",
            name="draining",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="queue",
            name="dedicated",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="despite_pause",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="piled_up",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="stop_grace_seconds",
            field=models.FloatField(db_default=10, default=10),
        ),
        migrations.AddField(
            model_name="run",
            name="task_missing_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="draft",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="loginkey",
            name="user",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
    ]
