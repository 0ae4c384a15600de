"""Record the labels, help and limits of a run's options. The database does not change."""

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import migrations, models


def between(least: float, most: float) -> list[MinValueValidator | MaxValueValidator]:
    return [MinValueValidator(least), MaxValueValidator(most)]


FIELDS: dict[str, "models.Field[object, object]"] = {
    "queue": models.CharField(
        default="default",
        help_text="Only workers that serve this queue take its runs.",
        max_length=100,
        validators=[
            RegexValidator(
                "\\A[A-Za-z0-9][A-Za-z0-9._:@-]{0,99}\\Z",
                "Use up to 100 letters, digits and . _ : @ -, beginning with a letter or a digit.",
            )
        ],
    ),
    "priority": models.IntegerField(
        default=0, help_text="Within the queue, higher goes first.", validators=between(-1000000, 1000000)
    ),
    "timeout_seconds": models.FloatField(
        default=3600,
        help_text="The time limit of one attempt. With no value, there is no limit.",
        null=True,
        validators=between(0.001, 31622400),
        verbose_name="timeout",
    ),
    "stop_grace_seconds": models.FloatField(
        db_default=10,
        default=10,
        help_text="For a command or task to clean up after a timeout, cancel or shutdown. Then it is killed.",
        validators=between(0, 86400),
        verbose_name="time to stop",
    ),
    "max_attempts": models.IntegerField(
        default=3,
        help_text="This includes the first attempt. With 1, a run never starts twice.",
        validators=between(1, 1000),
        verbose_name="attempts",
    ),
    "backoff_seconds": models.FloatField(
        default=10,
        help_text="The wait before the first retry. It doubles with each further retry.",
        validators=between(0, 31622400),
        verbose_name="backoff",
    ),
    "backoff_max_seconds": models.FloatField(
        default=3600,
        help_text="The wait stops doubling here.",
        validators=between(0, 31622400),
        verbose_name="longest backoff",
    ),
    "misfire_grace_seconds": models.IntegerField(
        default=60,
        help_text="A run is missed if it has not started this long after it was due.",
        validators=between(0, 31622400),
        verbose_name="grace",
    ),
    "overlap": models.CharField(
        choices=[
            ("allow", "Allow: run side by side"),
            ("skip", "Skip the new run"),
            ("queue", "Queue: one at a time, in order"),
            ("replace", "Replace: stop the earlier run"),
        ],
        default="allow",
        help_text="What happens when a run is due while an earlier one is unfinished.",
        max_length=16,
    ),
    "kind": models.CharField(
        choices=[("http", "HTTP request"), ("command", "Command"), ("python", "Python task")],
        editable=False,
        max_length=16,
    ),
    "target_json": models.TextField(editable=False),
    "watched": models.BooleanField(default=False, editable=False),
}


class Migration(migrations.Migration):
    dependencies = [("tickbook_runs", "0002_safe_defaults")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.AlterField("run", name, field) for name, field in FIELDS.items()]
        )
    ]
