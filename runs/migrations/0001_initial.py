import datetime

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import runs.models.blocks


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Finding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.BigIntegerField(db_index=True)),
                ("idempotency_key", models.UUIDField(null=True)),
                ("scheduled_for", models.DateTimeField()),
                (
                    "trouble",
                    models.CharField(
                        choices=[("failed", "A run failed"), ("missed", "A run is late")],
                        default="",
                        max_length=16,
                    ),
                ),
                ("times", models.BigIntegerField(default=1)),
                ("cause", models.TextField(default="")),
                ("at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.BigIntegerField()),
                ("idempotency_key", models.UUIDField()),
                ("scheduled_for", models.DateTimeField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("skipped", "Skipped"),
                        ],
                        max_length=16,
                    ),
                ),
                ("at", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Nudge",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.BigIntegerField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Queue",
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
                ("name", models.CharField(max_length=100, unique=True)),
                ("paused", models.BooleanField(default=False)),
                ("max_running", models.PositiveIntegerField(blank=True, null=True)),
                ("max_per_second", models.FloatField(blank=True, null=True)),
                ("held_before", models.DurationField(default=datetime.timedelta(0))),
                (
                    "held_from",
                    models.DateTimeField(
                        default=datetime.datetime(2000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)
                    ),
                ),
                (
                    "held_until",
                    models.DateTimeField(
                        default=datetime.datetime(2000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)
                    ),
                ),
            ],
            options={
                "default_permissions": ("view", "change"),
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("entries", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Throttle",
            fields=[
                (
                    "paid_until",
                    models.DateTimeField(
                        default=datetime.datetime(2000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc)
                    ),
                ),
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Total",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queue", models.CharField(max_length=100, unique=True)),
                ("counts", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Allowance",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("minute", models.IntegerField()),
                ("holder", models.CharField(max_length=200)),
                ("used", models.IntegerField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["minute", "holder"], name="tickbook_allowance_used")],
            },
        ),
        migrations.CreateModel(
            name="Incident",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.BigIntegerField()),
                ("team_id", models.IntegerField()),
                (
                    "trouble",
                    models.CharField(
                        choices=[("failed", "A run failed"), ("missed", "A run is late")], max_length=16
                    ),
                ),
                ("opened_at", models.DateTimeField()),
                ("count", models.BigIntegerField()),
                ("last_at", models.DateTimeField()),
                ("run_id", models.BigIntegerField(null=True)),
                ("cause", models.TextField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [models.Index(fields=["team_id", "id"], name="tickbook_incident_team")],
                "constraints": [
                    models.UniqueConstraint(fields=("job_id", "trouble"), name="tickbook_incident_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Minute",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("team_id", models.IntegerField()),
                ("start", models.DateTimeField(db_index=True)),
                ("counts", models.TextField()),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("team_id", "start"), name="tickbook_minute_once")
                ],
            },
        ),
        migrations.CreateModel(
            name="Process",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, unique=True)),
                (
                    "role",
                    models.CharField(
                        choices=[("scheduler", "Scheduler"), ("worker", "Worker")], max_length=16
                    ),
                ),
                ("version", models.CharField(max_length=64)),
                ("queue_names", models.TextField(default="")),
                ("running", models.IntegerField(default=0)),
                ("started_at", models.DateTimeField()),
                ("seen_at", models.DateTimeField()),
                ("stopped", models.BooleanField(default=False)),
            ],
            options={
                "verbose_name_plural": "processes",
                "permissions": [("view_metrics", "Can read the metrics of all teams")],
                "default_permissions": (),
                "indexes": [models.Index(fields=["role", "seen_at"], name="tickbook_process_seen")],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queue", models.CharField(default="default", max_length=100)),
                ("priority", models.IntegerField(default=0)),
                (
                    "kind",
                    models.CharField(
                        choices=[("http", "HTTP request"), ("command", "Command"), ("python", "Python task")],
                        max_length=16,
                    ),
                ),
                ("target_json", models.TextField()),
                ("timeout_seconds", models.FloatField(default=3600, null=True)),
                ("max_attempts", models.IntegerField(default=3)),
                ("backoff_seconds", models.FloatField(default=10)),
                ("backoff_max_seconds", models.FloatField(default=3600)),
                ("misfire_grace_seconds", models.IntegerField(default=60)),
                (
                    "overlap",
                    models.CharField(
                        choices=[
                            ("allow", "Allow"),
                            ("skip", "Skip"),
                            ("queue", "Queue"),
                            ("replace", "Replace"),
                        ],
                        default="allow",
                        max_length=16,
                    ),
                ),
                ("watched", models.BooleanField(default=False)),
                ("job_id", models.BigIntegerField(null=True)),
                ("idempotency_key", models.UUIDField(unique=True)),
                (
                    "trigger",
                    models.CharField(
                        choices=[
                            ("schedule", "Schedule"),
                            ("manual", "Manual"),
                            ("backfill", "Backfill"),
                            ("dependency", "Dependency"),
                            ("enqueue", "Enqueue"),
                        ],
                        max_length=16,
                    ),
                ),
                ("scheduled_for", models.DateTimeField()),
                ("due_at", models.DateTimeField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("skipped", "Skipped"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "reason",
                    models.CharField(
                        choices=[
                            ("overlap", "An earlier run was unfinished"),
                            ("misfire", "It was missed"),
                            ("upstream_failed", "An upstream job failed"),
                            ("paused", "The job was paused"),
                            ("cancelled", "Someone cancelled it"),
                            ("replaced", "A later run replaced it"),
                            ("rescheduled", "The job's time was moved"),
                            ("broken_schedule", "The fire times from here on could not be computed"),
                        ],
                        default="",
                        max_length=32,
                    ),
                ),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("result_json", models.TextField(default="")),
                ("kept", models.BooleanField(default=False)),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("delayed", "Its time"),
                            ("held", "An earlier run of its job"),
                            ("ready", "A worker"),
                        ],
                        default="",
                        max_length=16,
                    ),
                ),
                ("lane", models.SmallIntegerField(choices=[(0, "On Time"), (1, "Catch Up")], default=0)),
                ("ready_at", models.DateTimeField()),
                ("miss_at", models.DateTimeField(null=True)),
                ("stale_at", models.DateTimeField(null=True)),
                ("overdue_at", models.DateTimeField(null=True)),
                ("has_turn", models.BooleanField(default=False)),
                ("behind_catch_up", models.BooleanField(default=False)),
                ("blocking_reported_at", models.DateTimeField(null=True)),
                ("attempt", models.IntegerField(default=0)),
                ("attempts_spent", models.IntegerField(default=0)),
                ("worker", models.CharField(default="", max_length=200)),
                ("claimed_at", models.DateTimeField(null=True)),
                ("lease_expires_at", models.DateTimeField(null=True)),
                (
                    "halt",
                    models.CharField(
                        choices=[("no_retry", "No Retry"), ("stop", "Stop")], default="", max_length=16
                    ),
                ),
                ("stretch_count", models.BigIntegerField(null=True)),
                ("stretch_until", models.DateTimeField(null=True)),
                ("stretch_schedule", models.TextField(default="")),
                (
                    "team",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
            ],
            options={
                "default_permissions": ("view", "change"),
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.IntegerField()),
                ("worker", models.CharField(max_length=200)),
                ("started_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("timed_out", "Timed Out"),
                            ("lost", "Lost"),
                            ("interrupted", "Interrupted"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=16,
                    ),
                ),
                ("exit_code", models.IntegerField(null=True)),
                ("http_status", models.IntegerField(null=True)),
                ("output", models.TextField(default="")),
                ("error", models.TextField(default="")),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="tickbook_runs.run",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("sealed", models.TextField()),
                ("key_id", models.CharField(max_length=16)),
                ("updated_at", models.DateTimeField()),
                ("updated_by", models.TextField()),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="auth.group",
                    ),
                ),
            ],
            options={
                "default_permissions": ("view", "change"),
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("start", models.CharField(max_length=16)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                ("used_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("stage", "ready")),
                fields=["queue", "kind", "lane", "-priority", "due_at", "id"],
                name="tickbook_run_ready",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("stage", "delayed")), fields=["ready_at"], name="tickbook_run_delayed"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("lease_expires_at__isnull", False)),
                fields=["lease_expires_at"],
                name="tickbook_run_leased",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("miss_at__isnull", False)),
                fields=["queue", "miss_at"],
                name="tickbook_run_missable",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("overdue_at__isnull", False), ("stage", "ready")),
                fields=["queue", "overdue_at"],
                name="tickbook_run_overdue",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", True)),
                fields=["job_id", "lane", "stage", "scheduled_for", "id"],
                name="tickbook_run_unfinished",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", False), ("kept", False)),
                fields=["finished_at"],
                name="tickbook_run_expiring",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("kept", True)), fields=["job_id"], name="tickbook_run_kept"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["job_id", "id"], name="tickbook_run_history"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("reason", ""), _negated=True),
                fields=["job_id", "scheduled_for"],
                name="tickbook_run_unrun",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                models.F("queue"),
                runs.models.blocks.Block("id"),
                models.F("team"),
                models.F("scheduled_for"),
                models.F("id"),
                condition=models.Q(("finished_at__isnull", False)),
                name="tickbook_run_by_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                runs.models.blocks.Block("id"),
                models.F("scheduled_for"),
                models.F("queue"),
                models.F("id"),
                condition=models.Q(("finished_at__isnull", False)),
                name="tickbook_run_by_time",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                models.F("status"),
                runs.models.blocks.Block("id"),
                models.F("team"),
                models.F("queue"),
                models.F("scheduled_for"),
                models.F("id"),
                condition=models.Q(
                    ("finished_at__isnull", False), models.Q(("status", "succeeded"), _negated=True)
                ),
                name="tickbook_run_by_status",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                models.F("trigger"),
                runs.models.blocks.Block("id"),
                models.F("id"),
                condition=models.Q(
                    ("finished_at__isnull", False), models.Q(("trigger", "schedule"), _negated=True)
                ),
                name="tickbook_run_by_trigger",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("has_turn", True)), fields=("job_id",), name="tickbook_run_one_turn"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("status__in", ["waiting", "running", "succeeded", "failed", "cancelled", "skipped"])
                ),
                name="tickbook_run_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("status__in", ["waiting", "running"]), ("finished_at__isnull", True)),
                    models.Q(
                        models.Q(("status__in", ["waiting", "running"]), _negated=True),
                        models.Q(("finished_at__isnull", True), _negated=True),
                    ),
                    _connector="OR",
                ),
                name="tickbook_run_finished_at",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("stage__in", ["delayed", "held", "ready"]), ("status", "waiting")),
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
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("status", "running"), ("lease_expires_at__isnull", False)),
                    models.Q(
                        models.Q(("status", "running"), _negated=True),
                        models.Q(("lease_expires_at__isnull", False), _negated=True),
                    ),
                    _connector="OR",
                ),
                name="tickbook_run_lease",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("reason", ""), ("status__in", ["skipped", "cancelled"]), _negated=True),
                name="tickbook_run_reason",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "scheduled_for__range",
                        (
                            datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                            datetime.datetime(4000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                        ),
                    ),
                    (
                        "due_at__range",
                        (
                            datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                            datetime.datetime(4000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                        ),
                    ),
                    (
                        "ready_at__range",
                        (
                            datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                            datetime.datetime(4000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                        ),
                    ),
                ),
                name="tickbook_run_dates",
            ),
        ),
        migrations.AddConstraint(
            model_name="secret",
            constraint=models.UniqueConstraint(fields=("team", "name"), name="tickbook_secret_name"),
        ),
    ]
