"""`jobs/by-key/{key}/`: a job under the key that its owner gave it."""

from drf_spectacular.utils import OpenApiParameter, OpenApiResponse
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import operations
from jobs.api.openapi import examples
from jobs.api.serializers import JobSerializer, KeyedJobSerializer
from jobs.models import Job
from jobs.models.definition import KEY_PATTERN, KEY_RULE
from jobs.people.roles import CHANGE_JOB, VIEW_JOB
from runs.api.base import BaseViewSet
from runs.api.openapi.route_schema import TEAM_PARAMETER, json_pattern, route

_PARAMETERS = [OpenApiParameter("key", str, "path", pattern=json_pattern(KEY_PATTERN)), TEAM_PARAMETER]


class JobByKeyViewSet(BaseViewSet):
    queryset = Job.objects.all()
    serializer_class = JobSerializer
    lookup_url_kwarg = "key"
    lookup_value_regex = ".+?"  # Any key matches, so that a PUT is told what is wrong with a bad one.
    action_permissions = {"retrieve": VIEW_JOB, "update": CHANGE_JOB, "destroy": CHANGE_JOB}

    def query_parameters(self) -> list[str]:
        return ["team"]

    def load_object(self) -> None:
        key, self.team_name = self.kwargs["key"], self.request.query_params.get("team") or None
        if self.action == "update":
            if self.team_name:  # Otherwise the body may name it.
                self.team_or_404()
        elif KEY_PATTERN.match(key):
            team = self.team_or_404()
            what = f"job with the key {key} in the team {team.name}"
            self.job: Job = self.get_or_404(Job.objects.all(), what, team=team, key=key, key__gt="")
        else:
            raise NotFound(f"No job can have that key. {KEY_RULE}")

    @route("get_job_by_key", "Get a job by its key", _PARAMETERS)
    def retrieve(self, request: Request, key: str) -> Response:
        return self.respond(self.job)

    @route(
        "put_job_by_key",
        "Create or replace a job by its key",
        _PARAMETERS,
        request=KeyedJobSerializer,
        responses={
            200: OpenApiResponse(JobSerializer, "Replaced, or unchanged."),
            201: OpenApiResponse(JobSerializer, "Created."),
        },
        conflict="`version` is stale.",
        examples=examples.KEYED_JOBS,
    )
    def update(self, request: Request, key: str) -> Response:
        """This reactivates a cancelled job, keeps a pause, and changes nothing when repeated."""
        job, created = operations.put(self.caller(), key, self.body, self.team_name)
        return self.respond(job, 201 if created else 200)

    @route("cancel_job_by_key", "Cancel a job by its key", _PARAMETERS)
    def destroy(self, request: Request, key: str) -> Response:
        """The job and its history stay. Answers 404 if it had no fire time or unfinished run left."""
        self.validate_body()
        if not operations.cancel_by_key(self.caller(), key, self.team_name):
            raise NotFound("This job has neither a fire time nor an unfinished run left to cancel.")
        return Response(status=204)
