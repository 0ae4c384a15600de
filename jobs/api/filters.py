"""The filters of a list of jobs."""

import django_filters
from django.db.models import Q, QuerySet

from jobs.models import Job, JobStatus
from runs.api.filters import one_of


class JobFilter(django_filters.FilterSet):  # type: ignore[misc]
    status = one_of(JobStatus.values)
    team = django_filters.CharFilter("team__name")
    queue = django_filters.CharFilter()
    key = django_filters.CharFilter(method="with_key")
    search = django_filters.CharFilter(method="beginning_with", max_length=200)

    class Meta:
        model = Job
        fields = ()

    def with_key(self, jobs: QuerySet[Job], _: str, key: str) -> QuerySet[Job]:
        return jobs.filter(key=key, key__gt="")  # the second is the condition of the keys' index

    def beginning_with(self, jobs: QuerySet[Job], _: str, start: str) -> QuerySet[Job]:
        return jobs.filter(Q(name__istartswith=start) | Q(key__istartswith=start))
