"""`jobs/{id}/runs/` and `jobs/{id}/events/`"""

from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.mixins import ListModelMixin

from jobs.api.serializers import EventSerializer
from jobs.models import Event, Job
from jobs.roles import VIEW_JOB
from runs import listing
from runs.api.base import Resource
from runs.api.runs import RunList
from runs.paging import Finder, of_job


class _OfJob(Resource):
    def locate(self) -> None:
        self.find(Job.objects.only("pk"), f"job {self.kwargs['id']}", pk=self.kwargs["id"])


@extend_schema_view(list=extend_schema("list_job_runs", summary="List a job's runs"))
class JobRuns(_OfJob, RunList):
    def finder(self) -> Finder:
        filters, job_id = self.filters(), int(self.kwargs["id"])
        if filters["job"] not in (None, job_id):
            return lambda span: []
        return listing.finder(self.request.user, filters | {"job": job_id})


@extend_schema_view(list=extend_schema("list_job_events", summary="List a job's audit trail"))
class JobEvents(ListModelMixin, _OfJob):
    queryset = Event.objects.all()
    serializer_class = EventSerializer
    needs = {"list": VIEW_JOB}

    def finder(self) -> Finder:
        return of_job(self.get_queryset(), int(self.kwargs["id"]))
