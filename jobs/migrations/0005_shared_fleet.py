"""Add the columns for a job's limit, and for a catch-up range's team."""

from django.db import migrations, models

from runs.db import migration_steps


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("tickbook_jobs", "0004_field_declarations"),
    ]

    operations = [
        migrations.RunPython(migration_steps.limit_lock_waits, migrations.RunPython.noop),
        migrations.AddField(
            model_name="job",
            name="limit_key",
            field=models.CharField(db_default="", default="", editable=False, max_length=200),
        ),
        migrations.AddField(
            model_name="job",
            name="limit_max_per_second",
            field=models.FloatField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="limit_max_running",
            field=models.IntegerField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="catchuprange",
            name="team_id",
            field=models.BigIntegerField(null=True),
        ),
    ]
