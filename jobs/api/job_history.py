"""`jobs/{id}/runs/` and `jobs/{id}/events/`"""

from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.mixins import ListModelMixin

from jobs.api.serializers import EventSerializer
from jobs.models import AuditEvent, Job
from jobs.people.roles import VIEW_JOB
from runs.api.base import BaseViewSet
from runs.api.runs import RunListViewSet
from runs.db.paging import IdFinder, job_finder
from runs.queue import run_search


class _OfJob(BaseViewSet):
    def locate(self) -> None:
        self.find(Job.objects.only("pk"), f"job {self.kwargs['id']}", pk=self.kwargs["id"])


@extend_schema_view(list=extend_schema("list_job_runs", summary="List a job's runs"))
class JobRunViewSet(_OfJob, RunListViewSet):
    def finder(self) -> IdFinder:
        filters, job_id = self.filters(), int(self.kwargs["id"])
        if filters["job"] not in (None, job_id):
            return lambda span: []
        return run_search.finder(self.request.user, filters | {"job": job_id})


@extend_schema_view(list=extend_schema("list_job_events", summary="List a job's audit trail"))
class JobEventViewSet(ListModelMixin, _OfJob):
    queryset = AuditEvent.objects.all()
    serializer_class = EventSerializer
    needs = {"list": VIEW_JOB}

    def finder(self) -> IdFinder:
        return job_finder(self.get_queryset(), int(self.kwargs["id"]))
