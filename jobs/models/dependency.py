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
    # The upstream job's newest success that has not yet fired the downstream job.
    success_key = models.UUIDField(null=True)
    success_scheduled_for = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(name="tickbook_dependency_once", fields=["downstream", "upstream"])
        ]


class EarlierResult(models.Model):
    """An upstream failure, or a success that a newer one displaced. It is kept until its round fires."""

    dependency = models.ForeignKey(
        Dependency, on_delete=models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    key = models.UUIDField()
    scheduled_for = models.DateTimeField()
    succeeded = models.BooleanField()
    noted_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(name="tickbook_result_by_time", fields=["dependency", "scheduled_for"]),
            # For prune_results.
            models.Index(name="tickbook_result_expiring", fields=["noted_at"]),
        ]
