from django.db import models

from runs.models.states import IncidentKind


class Incident(models.Model):
    """A job's failures or late runs, from the first until a run succeeds. Writers lock the job first.

    It is in `runs` because workers read it: a success inserts an `AlertSignal` only for these jobs.
    """

    job_id = models.BigIntegerField()
    team_id = models.IntegerField()
    trouble = models.CharField(max_length=16, choices=IncidentKind)
    opened_at = models.DateTimeField()
    # How many runs or fire times it covers, and the latest of them.
    count = models.BigIntegerField()
    last_at = models.DateTimeField()
    run_id = models.BigIntegerField(null=True)
    cause = models.TextField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(name="tickbook_incident_once", fields=["job_id", "trouble"])]
        indexes = [models.Index(name="tickbook_incident_team", fields=["team_id", "id"])]
