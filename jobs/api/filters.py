"""The filters of a list of jobs."""

import django_filters

from jobs.models import Job, JobStatus
from runs.api.filters import one_of


class JobFilter(django_filters.FilterSet):  # type: ignore[misc]
    status = one_of(JobStatus.values)
    team = django_filters.CharFilter("team__name")
    queue = django_filters.CharFilter()
    key = django_filters.CharFilter()
    search = django_filters.CharFilter("name", max_length=200)

    class Meta:
        model = Job
        fields = ()
