"""Add the tables and columns for limits, quotas and stored targets. PostgreSQL reads no run for this."""

import datetime

import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

from runs.db import migration_steps


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("tickbook_runs", "0003_field_declarations"),
    ]

    operations = [
        migrations.RunPython(migration_steps.limit_lock_waits, migrations.RunPython.noop),
        migrations.CreateModel(
            name="KeyCheck",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("team_id", models.BigIntegerField()),
                ("key", models.CharField(max_length=200)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("team_id", 0), _negated=True),
                        fields=["team_id", "id"],
                        name="tickbook_key_check_by_team",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="LimitKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "paid_until",
                    models.DateTimeField(
                        default=datetime.datetime(2000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)
                    ),
                ),
                ("team_id", models.BigIntegerField()),
                ("key", models.CharField(max_length=200)),
                ("check_at", models.DateTimeField()),
                ("stalled_until", models.JSONField(default=dict)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["check_at"], name="tickbook_limit_key_due"),
                    models.Index(
                        condition=models.Q(("team_id", 0), _negated=True),
                        fields=["team_id", "check_at"],
                        name="tickbook_limit_key_due_by_team",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("team_id", "key"), name="tickbook_limit_key")
                ],
            },
        ),
        migrations.CreateModel(
            name="StoredTarget",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("target_json", models.TextField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["digest"], name="tickbook_target_digest")],
            },
        ),
        migrations.CreateModel(
            name="TargetCheck",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stored_target_id", models.BigIntegerField()),
                ("due_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="TeamQuota",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "paid_until",
                    models.DateTimeField(
                        default=datetime.datetime(2000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)
                    ),
                ),
                (
                    "max_running",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="At most this many runs execute at once, on all workers together.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="running at once",
                    ),
                ),
                (
                    "max_per_second",
                    models.FloatField(
                        blank=True,
                        help_text="At most this many attempts start each second, on all workers together.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1e-05),
                            django.core.validators.MaxValueValidator(1000000),
                        ],
                        verbose_name="starts a second",
                    ),
                ),
                (
                    "held_until",
                    models.DateTimeField(
                        default=datetime.datetime(2000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)
                    ),
                ),
                (
                    "team",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tickbook_quota",
                        to="auth.group",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.RemoveConstraint(
            model_name="run",
            name="tickbook_run_stage",
        ),
        migrations.AddField(
            model_name="run",
            name="host",
            field=models.CharField(db_default="", default="", max_length=300),
        ),
        migrations.AddField(
            model_name="run",
            name="limit_key",
            field=models.CharField(db_default="", default="", editable=False, max_length=200),
        ),
        migrations.AddField(
            model_name="run",
            name="limit_max_per_second",
            field=models.FloatField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="limit_max_running",
            field=models.IntegerField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="stored_target_size",
            field=models.IntegerField(null=True),
        ),
        migrations.AlterField(
            model_name="run",
            name="stage",
            field=models.CharField(
                choices=[
                    ("delayed", "Its time"),
                    ("held", "An earlier run of its job"),
                    ("limited", "Its limit key"),
                    ("ready", "A worker"),
                ],
                default="",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="target_json",
            field=models.TextField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="stored_target",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="tickbook_runs.storedtarget",
            ),
        ),
        migration_steps.AddConstraintNotValid(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("stage__in", ["delayed", "held", "limited", "ready"]), ("status", "waiting")),
                    models.Q(
                        models.Q(("status", "waiting"), _negated=True),
                        ("miss_at__isnull", True),
                        ("stage", ""),
                    ),
                    _connector="OR",
                ),
                name="tickbook_run_stage",
            ),
        ),
        migrations.AddField(
            model_name="process",
            name="reads_stored_targets",
            field=models.BooleanField(db_default=False, default=True),
        ),
        migrations.AddField(
            model_name="process",
            name="slots",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="queue",
            name="max_per_second",
            field=models.FloatField(
                blank=True,
                help_text="At most this many attempts start each second, on all workers together.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1e-05),
                    django.core.validators.MaxValueValidator(1000000),
                ],
                verbose_name="starts a second",
            ),
        ),
        migrations.AlterField(
            model_name="queue",
            name="max_running",
            field=models.PositiveIntegerField(
                blank=True,
                help_text="At most this many runs execute at once, on all workers together.",
                null=True,
                validators=[
                    django.core.validators.MinValueValidator(1),
                    django.core.validators.MaxValueValidator(1000000),
                ],
                verbose_name="running at once",
            ),
        ),
        migrations.AddField(
            model_name="runended",
            name="team_id",
            field=models.BigIntegerField(null=True),
        ),
    ]
