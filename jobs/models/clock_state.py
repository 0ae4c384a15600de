from django.db import models


class ClockState(models.Model):
    """The single row in which schedulers track the clock, to notice when it is set back."""

    # The latest time that any scheduler has seen.
    latest = models.DateTimeField()
    # `latest` includes the times of the audit events up to this one.
    last_event_id = models.BigIntegerField(default=0)

    # The last step back: at `went_back_at`, the database already held times up to `went_back_from`.
    went_back_at = models.DateTimeField(null=True)
    went_back_from = models.DateTimeField(null=True)
    # How many runs had already started for fire times that were then in the future again.
    ran_early = models.IntegerField(default=0)
    # While the jobs are being rewound, this is the id of the last one done.
    rewound_to = models.BigIntegerField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"The clock at {self.latest}"
