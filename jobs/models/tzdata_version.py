from django.db import models


class TzdataVersion(models.Model):
    """The single row that names the tzdata release with which the jobs' next fire times were computed."""

    version = models.CharField(max_length=32)
    # While they are being recomputed, this is the id of the last job done.
    checked_to = models.BigIntegerField(null=True)

    class Meta:
        db_table = "tickbook_jobs_zonerules"
        default_permissions = ()

    def __str__(self) -> str:
        return self.version
