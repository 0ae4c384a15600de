from django.contrib.auth.models import Group
from django.db import models


class Secret(models.Model):
    """A team's value, encrypted. Only `runs.secrets` reads or writes `sealed`."""

    team = models.ForeignKey(Group, on_delete=models.PROTECT, db_index=False, related_name="+")
    name = models.CharField(max_length=100)
    sealed = models.TextField()
    key_id = models.CharField(max_length=16)  # the fingerprint of the key that encrypted it
    updated_at = models.DateTimeField()
    updated_by = models.TextField()

    class Meta:
        default_permissions = ("view", "change")
        constraints = [models.UniqueConstraint(name="tickbook_secret_name", fields=["team", "name"])]

    def __str__(self) -> str:
        return self.name
