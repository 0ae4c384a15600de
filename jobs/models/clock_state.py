from django.db import models


class ClockState(models.Model):
    """One row: the latest time that a scheduler has seen, and the last time that the clock went back."""

    latest = models.DateTimeField()
    # The times of the audit events up to this one have been looked at.
    last_event_id = models.BigIntegerField(default=0)

    # At `went_back_at`, the database held times up to `went_back_from`.
    went_back_at = models.DateTimeField(null=True)
    went_back_from = models.DateTimeField(null=True)
    # How many fire times that were still ahead had begun by then.
    ran_early = models.IntegerField(default=0)
    # While the jobs are being rewound, the id of the last one done.
    rewound_to = models.BigIntegerField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"The clock at {self.latest}"
