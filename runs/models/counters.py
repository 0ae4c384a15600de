"""Counts of what has happened, so that no page or metric has to count runs. `runs.metrics` keeps them."""

from django.db import models

WHOLE_FLEET = 0  # in place of a team's id


class CounterDelta(models.Model):
    """What one transaction did. It is only ever inserted, so that no two workers meet on a row."""

    at = models.DateTimeField()
    # JSON: a list of [team id, queue, measure, label, amount].
    entries = models.TextField()

    class Meta:
        db_table = "tickbook_runs_tally"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Tally {self.pk}"


class CounterTotal(models.Model):
    """All that a queue has ever counted."""

    queue = models.CharField(max_length=100, unique=True)
    counts = models.TextField()  # Counts.as_json

    class Meta:
        db_table = "tickbook_runs_total"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Total of {self.queue}"


class CounterMinute(models.Model):
    """What a team, or the whole fleet, counted in one recent minute."""

    team_id = models.IntegerField()
    start = models.DateTimeField(db_index=True)
    counts = models.TextField()  # Counts.as_json

    class Meta:
        db_table = "tickbook_runs_minute"
        default_permissions = ()
        constraints = [models.UniqueConstraint(name="tickbook_minute_once", fields=["team_id", "start"])]

    def __str__(self) -> str:
        return f"Minute {self.start} of team {self.team_id}"
