from django.db import models


class PausedJob(models.Model):
    """A job whose missed, backfilled and piled-up runs may not start. See `runs.queue.paused_jobs`."""

    job_id = models.BigIntegerField(primary_key=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Paused job {self.job_id}"
