"""`jobs/`, and the actions on one job. `openapi.job_routes` describes them."""

from typing import Any

from drf_spectacular.utils import extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import operations
from jobs.api.openapi import job_routes
from jobs.api.serializers import (
    BackfillSerializer,
    JobSerializer,
    PauseSerializer,
    ResumeSerializer,
    RunNowSerializer,
)
from jobs.definitions import search
from jobs.models import Job, JobStatus
from jobs.people.roles import ADD_JOB, CHANGE_JOB, DELETE_JOB, VIEW_JOB
from runs.api.base import BaseViewSet
from runs.api.request_body import MIB
from runs.api.serializers import RunDetailSerializer
from runs.db.paging import IdFinder
from runs.formats.validation import choice_field


class JobFilter(serializers.Serializer[Any]):
    status = choice_field(JobStatus.values, required=False)
    team = serializers.CharField(required=False, help_text="A team's name.")
    queue = serializers.CharField(required=False, help_text="A queue's name.")
    key = serializers.CharField(required=False, help_text="A whole key.")
    search = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=200,
        help_text="The start of a name or a key, in any letter case.",
    )


@extend_schema_view(**job_routes.ACTIONS)
class JobViewSet(ListModelMixin, BaseViewSet):
    queryset = Job.objects.prefetch_related("team", "upstream_edges")
    serializer_class = JobSerializer
    filter_serializer = JobFilter
    action_permissions = {
        **dict.fromkeys(("list", "retrieve"), VIEW_JOB),
        **dict.fromkeys(("create", "bulk"), ADD_JOB),
        **dict.fromkeys(("partial_update", "pause", "resume", "cancel", "run", "backfill"), CHANGE_JOB),
        "destroy": DELETE_JOB,
    }

    def id_finder(self) -> IdFinder:
        return search.finder(self.request.user, self.filter_values())

    def load_object(self) -> None:
        if self.detail:
            self.job: Job = self.get_by_id(Job.objects.all(), "job")

    def create(self, request: Request) -> Response:
        return self._respond(operations.create(self.caller(), self.body), 201)

    @action(["POST"], detail=False, max_body_bytes=32 * MIB, accepts_list=True)
    def bulk(self, request: Request) -> Response:
        return Response(operations.put_many(self.caller(), self.body))

    def retrieve(self, request: Request, **_: Any) -> Response:
        return self._respond(self.job)

    def partial_update(self, request: Request, **_: Any) -> Response:
        return self._respond(operations.edit(self.caller(), self.job.pk, self.body))

    def destroy(self, request: Request, **_: Any) -> Response:
        self.validate_body()
        operations.delete(self.caller(), self.job.pk)
        return Response(status=204)

    @action(["POST"], detail=True)
    def pause(self, request: Request, **_: Any) -> Response:
        return self._respond(
            operations.pause(self.caller(), self.job.pk, **self.validate_body(PauseSerializer))
        )

    @action(["POST"], detail=True)
    def resume(self, request: Request, **_: Any) -> Response:
        return self._respond(
            operations.resume(self.caller(), self.job.pk, **self.validate_body(ResumeSerializer))
        )

    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        self.validate_body()
        return self._respond(operations.cancel(self.caller(), self.job.pk))

    @action(["POST"], detail=True)
    def run(self, request: Request, **_: Any) -> Response:
        key = request.headers.get("Idempotency-Key")
        run, created = operations.run_now(
            self.caller(), self.job.pk, request_key=key, **self.validate_body(RunNowSerializer)
        )
        headers = None if created else {"Idempotent-Replayed": "true"}
        return Response(RunDetailSerializer(run).data, 201, headers=headers)

    @action(["POST"], detail=True)
    def backfill(self, request: Request, **_: Any) -> Response:
        count = operations.backfill(self.caller(), self.job.pk, **self.validate_body(BackfillSerializer))
        return Response({"count": count})

    def _respond(self, job: Job, status: int = 200) -> Response:
        return Response(self.get_serializer(job).data, status)
