"""Removes old submissions and drafts. Schedulers run this."""

from datetime import datetime, timedelta

from runs.models.console import Draft, Submission

PAGE_RETENTION = timedelta(minutes=10)  # A page may show a new token.
DRAFT_RETENTION = timedelta(days=1)
SUBMISSION_RETENTION = timedelta(days=30)  # Longer than a login lasts, and a new login refuses older forms.
_BATCH = 500


def prune_forms(now: datetime) -> int:
    """Remove a batch of what is past its time, and return how many rows that changed."""
    changed = 0
    for model, kept in ((Submission, SUBMISSION_RETENTION), (Draft, DRAFT_RETENTION)):
        if ids := list(model.objects.filter(created_at__lt=now - kept).values_list("pk", flat=True)[:_BATCH]):
            changed += model.objects.filter(pk__in=ids).delete()[0]
    pages = Submission.objects.filter(created_at__lt=now - PAGE_RETENTION).exclude(page="")
    return changed + (pages.update(page="") if pages.exists() else 0)
