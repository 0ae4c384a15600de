"""The top of the hour. Recording runs is two fifths of a burst's work, and can be done beforehand.

No worker takes such a run before it is due, and any operation on its job takes it back (`arming.unfire`).
So a pause or an edit in those last seconds does just what it would have done.
"""

from datetime import datetime, timedelta

from django.db.models import Count

from jobs.models import Job
from jobs.scheduler.due import fire
from runs.models.states import Overlap

MIN_BURST_JOBS = 5000  # fewer are fired well within a second
AHEAD = timedelta(seconds=20)


def fire_bursts(now: datetime, limit: int = 1000) -> int:
    """Fire up to `limit` of a crowd of jobs that will soon be due at the same instant. Returns how many."""
    soon = Job.objects.filter(next_run_at__gt=now, next_run_at__lte=now + AHEAD).order_by("next_run_at")
    for instant, _ in (
        soon.values_list("next_run_at").annotate(jobs=Count("*")).filter(jobs__gte=MIN_BURST_JOBS)
    ):
        # What any other overlap policy does depends on what is running when the time comes.
        crowd = Job.objects.filter(next_run_at=instant, overlap=Overlap.ALLOW, jitter_seconds=0)
        if fired := fire(crowd.exclude(last_scheduled_at__gt=now), instant, limit):
            return fired
    return 0
