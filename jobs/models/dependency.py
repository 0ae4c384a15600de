from django.db import models


class Dependency(models.Model):
    """`downstream` runs after `upstream`. It is written under the lock of the downstream job."""

    upstream = models.ForeignKey(
        "tickbook_jobs.Job", on_delete=models.PROTECT, related_name="downstream_edges"
    )
    downstream = models.ForeignKey(
        "tickbook_jobs.Job", on_delete=models.CASCADE, db_index=False, related_name="upstream_edges"
    )
    created_at = models.DateTimeField()
    # The upstream's latest success since the downstream job last fired.
    success_key = models.UUIDField(null=True)
    success_scheduled_for = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(name="tickbook_dependency_once", fields=["downstream", "upstream"])
        ]

    def __str__(self) -> str:
        return f"Job {self.downstream_id} after job {self.upstream_id}"
