"""How long the console keeps submitted forms and drafts. See `runs.admin.common.form_guards`.

Schedulers prune these rows. This module is outside `runs.admin` so that they need not import the admin.
"""

from datetime import datetime, timedelta

from runs.models.console_state import Draft, Submission

PAGE_RETENTION = timedelta(minutes=10)  # A stored page may show a new API token.
DRAFT_RETENTION = timedelta(days=1)
SUBMISSION_RETENTION = timedelta(days=30)  # This outlasts a login, and a new login refuses older forms.
_BATCH_SIZE = 500


def prune_forms(now: datetime) -> int:
    """Remove a batch of expired submissions, drafts and stored pages. Return how many rows changed."""
    changed = 0
    for model, retention in ((Submission, SUBMISSION_RETENTION), (Draft, DRAFT_RETENTION)):
        expired = model.objects.filter(created_at__lt=now - retention)
        if ids := list(expired.values_list("pk", flat=True)[:_BATCH_SIZE]):
            changed += model.objects.filter(pk__in=ids).delete()[0]
    pages = Submission.objects.filter(created_at__lt=now - PAGE_RETENTION).exclude(page="")
    return changed + (pages.update(page="") if pages.exists() else 0)
