"""`jobs/{id}/runs/` and `jobs/{id}/events/`: a job's runs and its audit trail."""

from drf_spectacular.utils import extend_schema_view
from rest_framework.mixins import ListModelMixin

from jobs.api.serializers import EventSerializer
from jobs.models import AuditEvent, Job
from jobs.people.roles import VIEW_JOB
from runs.api.base import BaseViewSet
from runs.api.openapi.route_schema import route
from runs.api.runs import RunListViewSet
from runs.db.paging import IdFinder, job_finder
from runs.queue import run_search


class _UnderJobViewSet(BaseViewSet):
    def load_object(self) -> None:
        self.get_by_id(Job.objects.only("pk"), "job")


@extend_schema_view(list=route("list_job_runs", "List a job's runs"))
class JobRunViewSet(_UnderJobViewSet, RunListViewSet):
    def id_finder(self) -> IdFinder:
        filters, job_id = self.filter_values(), int(self.kwargs["id"])
        if filters["job"] not in (None, job_id):
            return lambda page: []
        return run_search.page_id_finder(self.request.user, filters | {"job": job_id})


@extend_schema_view(list=route("list_job_events", "List a job's audit trail"))
class JobEventViewSet(ListModelMixin, _UnderJobViewSet):
    queryset = AuditEvent.objects.all()
    serializer_class = EventSerializer
    action_permissions = {"list": VIEW_JOB}

    def id_finder(self) -> IdFinder:
        return job_finder(self.get_queryset(), int(self.kwargs["id"]))
