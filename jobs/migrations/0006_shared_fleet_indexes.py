"""Build the indexes while the fleet keeps working."""

from django.db import migrations, models

from runs.db import migration_steps


class Migration(migrations.Migration):
    atomic = False

    dependencies = [
        ("tickbook_jobs", "0005_shared_fleet"),
    ]

    operations = [
        migration_steps.AddIndex(
            model_name="catchuprange",
            index=models.Index(
                condition=models.Q(("team_id", 0), _negated=True),
                fields=["team_id", "first"],
                name="tickbook_backlog_by_team",
            ),
        ),
        migration_steps.AddIndex(
            model_name="job",
            index=models.Index(
                condition=models.Q(("next_run_at__isnull", False), models.Q(("team_id", 0), _negated=True)),
                fields=["team", "next_run_at"],
                name="tickbook_job_due_by_team",
            ),
        ),
    ]
