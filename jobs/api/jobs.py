"""`jobs/`, and the actions on one job."""

from typing import Any

from drf_spectacular.utils import extend_schema_view
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import operations
from jobs.api.filters import JobFilter
from jobs.api.openapi import job_routes
from jobs.api.serializers import (
    BackfillSerializer,
    JobSerializer,
    PauseSerializer,
    ResumeSerializer,
    RunNowSerializer,
)
from jobs.definitions import search
from jobs.models import Job
from jobs.people.roles import ADD_JOB, CHANGE_JOB, DELETE_JOB, VIEW_JOB
from runs.api.base import BaseViewSet
from runs.api.request_body import MIB
from runs.api.serializers import RunDetailSerializer
from runs.db.paging import IdFinder


@extend_schema_view(**job_routes.ACTIONS)
class JobViewSet(ListModelMixin, BaseViewSet):
    queryset = Job.objects.prefetch_related("team", "upstream_edges")
    serializer_class = JobSerializer
    filterset_class = JobFilter
    needs = {
        **dict.fromkeys(("list", "retrieve"), VIEW_JOB),
        **dict.fromkeys(("create", "bulk"), ADD_JOB),
        **dict.fromkeys(("partial_update", "pause", "resume", "cancel", "run", "backfill"), CHANGE_JOB),
        "destroy": DELETE_JOB,
    }

    def finder(self) -> IdFinder:
        return search.finder(self.request.user, self.filters())

    def locate(self) -> None:
        if self.detail:
            self.job: Job = self.find(Job.objects.all(), f"job {self.kwargs['id']}", pk=self.kwargs["id"])

    def create(self, request: Request) -> Response:
        return self._show(operations.create(self.caller(), self.body), 201)

    @action(["POST"], detail=False, max_body=32 * MIB, takes_list=True)
    def bulk(self, request: Request) -> Response:
        return Response(operations.put_many(self.caller(), self.body))

    def retrieve(self, request: Request, **_: Any) -> Response:
        return self._show(self.job)

    def partial_update(self, request: Request, **_: Any) -> Response:
        return self._show(operations.edit(self.caller(), self.job.pk, self.body))

    def destroy(self, request: Request, **_: Any) -> Response:
        self.read()
        operations.delete(self.caller(), self.job.pk)
        return Response(status=204)

    @action(["POST"], detail=True)
    def pause(self, request: Request, **_: Any) -> Response:
        return self._show(operations.pause(self.caller(), self.job.pk, **self.read(PauseSerializer)))

    @action(["POST"], detail=True)
    def resume(self, request: Request, **_: Any) -> Response:
        return self._show(operations.resume(self.caller(), self.job.pk, **self.read(ResumeSerializer)))

    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        self.read()
        return self._show(operations.cancel(self.caller(), self.job.pk))

    @action(["POST"], detail=True)
    def run(self, request: Request, **_: Any) -> Response:
        key = request.headers.get("Idempotency-Key")
        run, new = operations.run_now(
            self.caller(), self.job.pk, request_key=key, **self.read(RunNowSerializer)
        )
        headers = None if new else {"Idempotent-Replayed": "true"}
        return Response(RunDetailSerializer(run).data, 201, headers=headers)

    @action(["POST"], detail=True)
    def backfill(self, request: Request, **_: Any) -> Response:
        count = operations.backfill(self.caller(), self.job.pk, **self.read(BackfillSerializer))
        return Response({"count": count})

    def _show(self, job: Job, status: int = 200) -> Response:
        return Response(self.get_serializer(job).data, status)
