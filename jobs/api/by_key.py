"""`jobs/by-key/{key}/`"""

from django.contrib.auth.models import Group
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import operations
from jobs.api.serializers import JobSerializer
from jobs.definitions import KEY, KEY_RULE
from jobs.models import Job
from jobs.roles import CHANGE_JOB, VIEW_JOB
from runs.api.base import Resource
from runs.errors import Invalid


class JobsByKey(Resource):
    queryset = Job.objects.all()
    serializer_class = JobSerializer
    lookup_url_kwarg = "key"
    lookup_value_regex = ".+?"  # Any, so that a PUT hears what is wrong with its key.
    needs = {"retrieve": VIEW_JOB, "update": CHANGE_JOB, "destroy": CHANGE_JOB}

    def query_parameters(self) -> list[str]:
        return ["team"]

    def locate(self) -> None:
        key, self.team_name = self.kwargs["key"], self.request.query_params.get("team") or None
        if self.action == "update":
            if self.team_name:  # Otherwise the body may name it.
                self._team()
        elif KEY.match(key):
            what = f"job with the key {key} in the team {(team := self._team()).name}"
            self.job: Job = self.find(Job.objects.all(), what, team=team, key=key, key__gt="")
        else:
            raise NotFound(f"No job can have that key. {KEY_RULE}")

    def retrieve(self, request: Request, key: str) -> Response:
        return Response(JobSerializer(self.job).data)

    def update(self, request: Request, key: str) -> Response:
        job, created = operations.put(self.caller(), key, self.body, self.team_name)
        return Response(JobSerializer(job).data, 201 if created else 200)

    def destroy(self, request: Request, key: str) -> Response:
        self.read()
        if not operations.cancel_by_key(self.caller(), key, self.team_name):
            raise NotFound("This job has neither a fire time nor an unfinished run left to cancel.")
        return Response(status=204)

    def _team(self) -> Group:
        if self.team_name and "\0" in self.team_name:
            raise NotFound("No team can have that name.")
        try:
            return self.caller().team(self.team_name)
        except Invalid as error:
            if self.team_name:
                raise NotFound(error.errors) from None
            raise
