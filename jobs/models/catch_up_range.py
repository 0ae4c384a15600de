from django.db import models


class CatchUpRange(models.Model):
    """Missed fire times that still need runs, and are too many for one scheduler step.

    Storing them here lets the job's `next_run_at` move on to the present. It is written under the job's lock.
    """

    job = models.ForeignKey("tickbook_jobs.Job", on_delete=models.CASCADE, related_name="backlogs")
    # The job's schedule at that time, as JSON, since it may be edited later.
    schedule = models.TextField()
    first = models.DateTimeField()
    until = models.DateTimeField()

    class Meta:
        db_table = "tickbook_jobs_backlog"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Catch-up range of job {self.job_id}"
