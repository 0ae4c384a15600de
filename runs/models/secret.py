from django.contrib.auth.models import Group
from django.db import models


class Secret(models.Model):
    team = models.ForeignKey(Group, on_delete=models.PROTECT, db_index=False, related_name="+")
    name = models.CharField(max_length=100)

    def __str__(self) -> str:
        return self.name
