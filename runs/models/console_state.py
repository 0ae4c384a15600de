"""What the console remembers between requests: submitted forms, drafts and logins."""

from django.conf import settings
from django.db import models


class Submission(models.Model):
    """A submitted form. The primary key makes a second submission of it wait for the first."""

    id = models.CharField(primary_key=True, max_length=64)
    created_at = models.DateTimeField(db_index=True)
    # Both are encrypted. The outcome is empty until the work is done; most forms redirect, and have no page.
    outcome = models.TextField(default="")
    page = models.TextField(default="")

    class Meta:
        default_permissions = ()


class Draft(models.Model):
    """The encrypted contents of a form that was submitted after its login had expired."""

    id = models.CharField(primary_key=True, max_length=64)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+")
    created_at = models.DateTimeField()
    typed = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id


class LoginKey(models.Model):
    """A random value that an account's sessions carry. Deleting the row ends them all."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="+")
    value = models.CharField(max_length=32, unique=True)

    class Meta:
        default_permissions = ()
        verbose_name = "console login"

    def __str__(self) -> str:
        return self.user.get_username()
