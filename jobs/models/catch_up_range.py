from django.db import models


class CatchUpRange(models.Model):
    """Fire times that are due and are to have runs, but are too many for one step.

    Setting them aside lets the job's `next_run_at` move on to the present. Written under the job's lock.
    """

    job = models.ForeignKey("tickbook_jobs.Job", on_delete=models.CASCADE, related_name="backlogs")
    # Timetable.note(): the job's schedule may have been edited since.
    schedule = models.TextField()
    first = models.DateTimeField()
    until = models.DateTimeField()

    class Meta:
        db_table = "tickbook_jobs_backlog"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Backlog of job {self.job_id}"
