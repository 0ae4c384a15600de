"""Large targets, which runs share instead of copying them. See `runs.queue.stored_targets`."""

from django.db import models


class StoredTarget(models.Model):
    """A target that runs of one team refer to. It never changes."""

    # This is a hash of the team and the target. It is not unique, because a transaction would have to wait
    # for another that is inserting the same target, and `task.enqueue()` joins transactions of any length.
    digest = models.CharField(max_length=64)
    target_json = models.TextField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(name="tickbook_target_digest", fields=["digest"])]


class TargetCheck(models.Model):
    """A request to delete a stored target if no run refers to it any more."""

    stored_target_id = models.BigIntegerField()
    due_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()
