"""`runs/`: listing, retrying and cancelling runs."""

from typing import Any

from drf_spectacular.utils import OpenApiResponse, extend_schema, extend_schema_view
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from runs.access.permissions import CHANGE_RUN, VIEW_RUN
from runs.api.base import BaseViewSet
from runs.api.filters import RunFilter
from runs.api.serializers import RunDetailSerializer, RunSerializer
from runs.db.paging import IdFinder
from runs.models import Run
from runs.queue import operations, run_search


class RunListViewSet(ListModelMixin, BaseViewSet):
    queryset = Run.objects.defer("target_json", "result_json", "stretch_schedule").prefetch_related("team")
    serializer_class = RunSerializer
    filter_serializer = RunFilter
    action_permissions = {"list": VIEW_RUN}

    def id_finder(self) -> IdFinder:
        return run_search.finder(self.request.user, self.filter_values())


def _run_or_conflict(conflict: str) -> dict[int, Any]:
    return {200: RunDetailSerializer, 409: OpenApiResponse(description=conflict)}


@extend_schema_view(list=extend_schema("list_runs", summary="List runs"))
class RunViewSet(RunListViewSet):
    action_permissions = {"list": VIEW_RUN, "retrieve": VIEW_RUN, "retry": CHANGE_RUN, "cancel": CHANGE_RUN}

    def load_object(self) -> None:
        if self.detail:
            self.run: Run = self.get_by_id(Run.objects.all(), "run")

    def get_serializer_class(self) -> type[RunSerializer]:
        return RunDetailSerializer if self.detail else RunSerializer

    @extend_schema("get_run", summary="Get a run, with its attempts")
    def retrieve(self, request: Request, **_: Any) -> Response:
        return self._respond(self.run)

    @extend_schema(
        "retry_run",
        summary="Retry a run",
        request=None,
        responses=_run_or_conflict("It is neither failed nor cancelled, or its job has been deleted."),
    )
    @action(["POST"], detail=True)
    def retry(self, request: Request, **_: Any) -> Response:
        """The run keeps its id, its idempotency key and its target."""
        self.validate_body()
        return self._respond(operations.retry(self.caller(), self.run.pk))

    @extend_schema(
        "cancel_run",
        summary="Cancel a run",
        request=None,
        responses=_run_or_conflict("It has already ended in another way."),
    )
    @action(["POST"], detail=True)
    def cancel(self, request: Request, **_: Any) -> Response:
        """A run that is executing stays `running` until its worker has stopped it."""
        self.validate_body()
        return self._respond(operations.cancel(self.caller(), self.run.pk))

    def _respond(self, run: Run) -> Response:
        return Response(self.get_serializer(run).data)
