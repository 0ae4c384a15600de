from django.db import models


class Membership(models.Model):
    """A job belongs to a set: a crontab or a YAML file made it."""

    job = models.OneToOneField(
        "tickbook_jobs.Job", on_delete=models.CASCADE, primary_key=True, related_name="membership"
    )
    set_name = models.CharField(max_length=100)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Job {self.pk} of the set {self.set_name}"
