import datetime

import django.contrib.auth.models
import django.db.models.deletion
from django.db import migrations, models

import jobs.models.alert
import jobs.models.job
import runs.models.blocks


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="DeletedJob",
            fields=[
                ("job_id", models.BigIntegerField(primary_key=True, serialize=False)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Job",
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
                ("name", models.CharField(max_length=200)),
                ("key", models.CharField(default="", max_length=200)),
                ("cron", models.CharField(default="", max_length=1000)),
                ("every_seconds", models.BigIntegerField(null=True)),
                ("run_at", models.DateTimeField(null=True)),
                ("timezone", models.CharField(default="UTC", max_length=64)),
                ("starts_at", models.DateTimeField(null=True)),
                ("ends_at", models.DateTimeField(null=True)),
                ("jitter_seconds", models.IntegerField(default=0)),
                (
                    "misfire",
                    models.CharField(
                        choices=[("run_all", "run_all"), ("run_latest", "run_latest"), ("skip", "skip")],
                        default="run_all",
                        max_length=16,
                    ),
                ),
                ("alerts_json", models.TextField(default="")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("active", "Active"),
                            ("paused", "Paused"),
                            ("cancelled", "Cancelled"),
                            ("completed", "Completed"),
                        ],
                        default="active",
                        max_length=16,
                    ),
                ),
                ("next_run_at", models.DateTimeField(null=True)),
                ("last_scheduled_at", models.DateTimeField(null=True)),
                ("armed_at", models.DateTimeField(null=True)),
                ("paused_at", models.DateTimeField(null=True)),
                ("paused_until", models.DateTimeField(null=True)),
                ("pause_reason", models.TextField(default="")),
                ("pruned_until", models.DateTimeField(null=True)),
                ("clear_from", models.DateTimeField(null=True)),
                ("version", models.IntegerField(default=1)),
                ("created_at", models.DateTimeField()),
                ("seed", models.BigIntegerField(default=jobs.models.job.new_seed)),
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
                "permissions": [
                    ("use_command_target", "Can have a job run a command on the workers"),
                    ("use_python_target", "Can have a job run a Python task on the workers"),
                ],
            },
        ),
        migrations.CreateModel(
            name="JobSet",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                (
                    "source",
                    models.CharField(
                        choices=[("import_crontab", "Crontab"), ("sync_jobs", "Yaml")], max_length=16
                    ),
                ),
                ("one_times", models.JSONField(default=dict)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ZoneRules",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.CharField(max_length=32)),
                ("checked_to", models.BigIntegerField(null=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Team",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("auth.group",),
            managers=[
                ("objects", django.contrib.auth.models.GroupManager()),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("team_id", models.IntegerField()),
                ("job_id", models.BigIntegerField(null=True)),
                ("job_name", models.CharField(default="", max_length=200)),
                ("run_id", models.BigIntegerField(null=True)),
                ("scheduled_for", models.DateTimeField(null=True)),
                (
                    "event",
                    models.CharField(
                        choices=[
                            ("failed", "Failed"),
                            ("missed", "Missed"),
                            ("recovered", "Recovered"),
                            ("test", "Test"),
                        ],
                        max_length=16,
                    ),
                ),
                ("detail", models.TextField()),
                (
                    "channel",
                    models.CharField(choices=[("email", "E-mail"), ("webhook", "Webhook")], max_length=16),
                ),
                ("address", models.TextField()),
                ("key", models.UUIDField()),
                ("created_at", models.DateTimeField(db_index=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("tries", models.IntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True)),
                ("error", models.TextField(default="")),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)),
                        fields=["due_at"],
                        name="tickbook_alert_due",
                    ),
                    models.Index(
                        models.F("event"),
                        jobs.models.alert.DeliveryOf("sent_at", "due_at"),
                        models.F("id"),
                        name="tickbook_alert_kind",
                    ),
                    models.Index(
                        models.F("team_id"),
                        models.F("event"),
                        jobs.models.alert.DeliveryOf("sent_at", "due_at"),
                        models.F("id"),
                        name="tickbook_alert_team",
                    ),
                    models.Index(fields=["job_id", "id"], name="tickbook_alert_job"),
                ],
            },
        ),
        migrations.CreateModel(
            name="AlertDefault",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("alerts_json", models.TextField()),
                (
                    "team",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="auth.group"
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("block", models.BigIntegerField()),
                ("team_id", models.IntegerField()),
                ("queue", models.TextField()),
                ("kind", models.TextField()),
                (
                    "schedule",
                    models.TextField(
                        choices=[
                            ("cron", "Cron"),
                            ("interval", "Interval"),
                            ("once", "Once"),
                            ("after", "After other jobs"),
                        ]
                    ),
                ),
                ("name", models.TextField()),
                ("key", models.TextField()),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        fields=["block", "name", "team_id", "queue", "id"],
                        name="tickbook_entry_name",
                        opclasses=["int8_ops", "text_pattern_ops", "int4_ops", "text_ops", "int8_ops"],
                    ),
                    models.Index(
                        fields=["block", "key", "team_id", "queue", "id"],
                        name="tickbook_entry_key",
                        opclasses=["int8_ops", "text_pattern_ops", "int4_ops", "text_ops", "int8_ops"],
                    ),
                    models.Index(fields=["team_id", "block", "queue", "id"], name="tickbook_entry_team"),
                    models.Index(fields=["queue", "block", "id"], name="tickbook_entry_queue"),
                    models.Index(fields=["kind", "schedule", "block", "id"], name="tickbook_entry_kinds"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("created", "Created"),
                            ("edited", "Edited"),
                            ("paused", "Paused"),
                            ("resumed", "Resumed"),
                            ("cancelled", "Cancelled"),
                            ("deleted", "Deleted"),
                            ("run_now", "Run Now"),
                            ("backfilled", "Backfilled"),
                            ("run_retried", "Run Retried"),
                            ("run_cancelled", "Run Cancelled"),
                            ("dismissed", "Dismissed"),
                        ],
                        max_length=32,
                    ),
                ),
                ("actor", models.TextField()),
                ("at", models.DateTimeField()),
                ("reason", models.TextField(default="")),
                ("changes", models.JSONField(default=dict)),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="events",
                        to="tickbook_jobs.job",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Dependency",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField()),
                ("success_key", models.UUIDField(null=True)),
                ("success_scheduled_for", models.DateTimeField(null=True)),
                (
                    "downstream",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="upstream_edges",
                        to="tickbook_jobs.job",
                    ),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="downstream_edges",
                        to="tickbook_jobs.job",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Backlog",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("schedule", models.TextField()),
                ("first", models.DateTimeField()),
                ("until", models.DateTimeField()),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="backlogs",
                        to="tickbook_jobs.job",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Membership",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="membership",
                        serialize=False,
                        to="tickbook_jobs.job",
                    ),
                ),
                ("set_name", models.CharField(max_length=100)),
                ("label", models.CharField(default="", max_length=200)),
                ("synced_json", models.TextField(default="{}")),
                ("pruned_version", models.IntegerField(null=True)),
                ("pruned_while_paused", models.BooleanField(default=False)),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["set_name", "job"], name="tickbook_membership_set"),
                    models.Index(fields=["label"], name="tickbook_membership_label"),
                ],
            },
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("next_run_at__isnull", False)),
                fields=["next_run_at"],
                name="tickbook_job_due",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("paused_until__isnull", False)),
                fields=["paused_until"],
                name="tickbook_job_pause_ends",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("clear_from__isnull", False)),
                fields=["clear_from"],
                name="tickbook_job_clear",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                runs.models.blocks.Block("id"),
                models.F("status"),
                models.F("id"),
                condition=models.Q(("status", "active"), _negated=True),
                name="tickbook_job_inactive",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("key__gt", "")), fields=("key", "team"), name="tickbook_job_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(("status__in", ["active", "paused", "cancelled", "completed"])),
                name="tickbook_job_status",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(("status", "active"), ("next_run_at__isnull", True), _connector="OR"),
                name="tickbook_job_only_active_fire",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("every_seconds__isnull", True), ("run_at__isnull", True)),
                    models.Q(("cron", ""), ("run_at__isnull", True)),
                    models.Q(("cron", ""), ("every_seconds__isnull", True)),
                    _connector="OR",
                ),
                name="tickbook_job_one_schedule",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "run_at__range",
                        (
                            datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                            datetime.datetime(4000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                        ),
                    ),
                    (
                        "starts_at__range",
                        (
                            datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                            datetime.datetime(4000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                        ),
                    ),
                    (
                        "ends_at__range",
                        (
                            datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                            datetime.datetime(4000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                        ),
                    ),
                    (
                        "next_run_at__range",
                        (
                            datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                            datetime.datetime(4000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                        ),
                    ),
                    (
                        "paused_until__range",
                        (
                            datetime.datetime(1900, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                            datetime.datetime(4000, 1, 1, 0, 0, tzinfo=datetime.timezone.utc),
                        ),
                    ),
                ),
                name="tickbook_job_dates",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(fields=["job", "id"], name="tickbook_event_trail"),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                condition=models.Q(("action", "deleted")), fields=["at"], name="tickbook_event_deletions"
            ),
        ),
        migrations.AddConstraint(
            model_name="dependency",
            constraint=models.UniqueConstraint(
                fields=("downstream", "upstream"), name="tickbook_dependency_once"
            ),
        ),
    ]
