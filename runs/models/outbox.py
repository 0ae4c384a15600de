"""Follow-up work. Each row is written with the transition that calls for it, so no crash can lose it."""

from django.db import models

from runs.models.states import Status, Trouble


class OverlapCheck(models.Model):
    """The runs of a job that take turns have changed: see whose turn it is."""

    job_id = models.BigIntegerField()

    class Meta:
        db_table = "tickbook_runs_nudge"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Nudge for job {self.job_id}"


class RunEnded(models.Model):
    """A watched run has ended. It says all that its reader needs, so the run may be retried or pruned."""

    job_id = models.BigIntegerField()
    idempotency_key = models.UUIDField()
    scheduled_for = models.DateTimeField()
    status = models.CharField(max_length=16, choices=Status)
    # The run was missed, backfilled or piled up, so many more may follow it in quick succession.
    behind_schedule = models.BooleanField(default=False, db_default=False)
    at = models.DateTimeField()

    class Meta:
        db_table = "tickbook_runs_notice"
        default_permissions = ()

    def __str__(self) -> str:
        return f"A run of job {self.job_id} {self.status}"


class AlertSignal(models.Model):
    """A job's run has failed for good, is late or blocks; or, with no `trouble`, has succeeded after that."""

    job_id = models.BigIntegerField(db_index=True)
    idempotency_key = models.UUIDField(null=True)
    scheduled_for = models.DateTimeField()
    trouble = models.CharField(max_length=16, choices=Trouble, default="")
    times = models.BigIntegerField(default=1)
    cause = models.TextField(default="")
    at = models.DateTimeField()

    class Meta:
        db_table = "tickbook_runs_finding"
        default_permissions = ()

    def __str__(self) -> str:
        return f"A run of job {self.job_id} {self.trouble or 'succeeded'}"
