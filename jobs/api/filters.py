"""The filters of a list of jobs."""

import django_filters

from jobs.models import Job, JobStatus
from runs.api.filters import choice_filter


class JobFilter(django_filters.FilterSet):  # type: ignore[misc]
    status = choice_filter(JobStatus.values)
    team = django_filters.CharFilter("team__name", help_text="A team's name.")
    queue = django_filters.CharFilter(help_text="A queue's name.")
    key = django_filters.CharFilter(help_text="A whole key.")
    search = django_filters.CharFilter(
        "name", max_length=200, help_text="The start of a name or a key, in any letter case."
    )

    class Meta:
        model = Job
        fields = ()
