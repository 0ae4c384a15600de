from django.db import models

from runs.protocol import Outcome


class Attempt(models.Model):
    """One attempt of a run. It is written once, when it has ended."""

    pk = models.CompositePrimaryKey("run_id", "number")
    run = models.ForeignKey(
        "tickbook_runs.Run",
        on_delete=models.DO_NOTHING,
        db_constraint=False,
        db_index=False,
        related_name="+",
    )
    number = models.IntegerField()
    worker = models.CharField(max_length=200)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField()
    outcome = models.CharField(
        max_length=16, choices=[(each.value, each.replace("_", " ").title()) for each in Outcome]
    )
    exit_code = models.IntegerField(null=True)
    http_status = models.IntegerField(null=True)
    output = models.TextField(default="")
    error = models.TextField(default="")

    class Meta:
        default_permissions = ()

    @property
    def duration_seconds(self) -> float | None:
        return (self.finished_at - self.started_at).total_seconds() if self.outcome else None
