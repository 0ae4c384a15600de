from django.db import models


class Allowance(models.Model):
    """How much of the API's rate limit a caller has used."""

    holder = models.CharField(max_length=200, primary_key=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.holder
