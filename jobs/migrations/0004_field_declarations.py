"""Record the labels, help and limits of a job's fields. The database does not change."""

from importlib import import_module

from django.core.validators import RegexValidator
from django.db import migrations, models

run_options = import_module("runs.migrations.0003_field_declarations")
between = run_options.between

FIELDS = {
    **{name: field.clone() for name, field in run_options.FIELDS.items()},
    "name": models.CharField(help_text="By default the key. A job needs one of the two.", max_length=200),
    "key": models.CharField(
        default="",
        help_text="Your own id for the job, unique in its team. The API and other jobs can refer to it.",
        max_length=200,
        validators=[
            RegexValidator(
                "\\A[A-Za-z0-9][A-Za-z0-9._:@-]{0,199}\\Z",
                "Use up to 200 letters, digits and . _ : @ -, beginning with a letter or a digit.",
            )
        ],
    ),
    "cron": models.CharField(
        default="",
        help_text="Minute, hour, day of the month, month, day of the week; or an alias such as @daily.",
        max_length=1000,
        verbose_name="cron expression",
    ),
    "every_seconds": models.BigIntegerField(
        help_text="An interval. It counts from `starts_at`, or else from the job's creation.",
        null=True,
        validators=between(1, 3162240000),
    ),
    "run_at": models.DateTimeField(help_text="A time in the past counts as a missed run.", null=True),
    "timezone": models.CharField(
        default="UTC",
        help_text="An IANA name. The cron expression and any time without an offset are read in this zone.",
        max_length=64,
        verbose_name="time zone",
    ),
    "starts_at": models.DateTimeField(
        help_text="The earliest possible fire time. An interval counts from here.",
        null=True,
        verbose_name="not before",
    ),
    "ends_at": models.DateTimeField(
        help_text="The latest possible fire time.", null=True, verbose_name="not after"
    ),
    "misfire": models.CharField(
        choices=[
            ("run_all", "Run them all, oldest first"),
            ("run_latest", "Run only the latest"),
            ("skip", "Skip them"),
        ],
        default="run_all",
        help_text="What happens to fire times that pass while the schedulers or workers are down.",
        max_length=16,
        verbose_name="missed runs",
    ),
    "jitter_seconds": models.IntegerField(
        default=0,
        help_text="Delays the job by a fixed amount up to this, to spread out a busy minute.",
        validators=between(0, 31622400),
        verbose_name="jitter",
    ),
}


class Migration(migrations.Migration):
    dependencies = [("tickbook_jobs", "0003_safe_defaults_data")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                *(migrations.AlterField("job", name, field) for name, field in FIELDS.items()),
                migrations.AlterField(
                    "catchuprange",
                    "job",
                    models.ForeignKey(
                        "tickbook_jobs.job", on_delete=models.CASCADE, related_name="catch_up_ranges"
                    ),
                ),
            ]
        )
    ]
