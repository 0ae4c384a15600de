"""`processes/`"""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema, extend_schema_view
from rest_framework import serializers as s
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from runs.access.permissions import CHANGE_QUEUE, VIEW_QUEUE, VIEW_RUN
from runs.api.base import BaseViewSet
from runs.db import clock
from runs.formats.validation import TimestampField
from runs.loop import presence
from runs.models import Process
from runs.models.states import ProcessRole
from runs.queue import operations


class ProcessSerializer(s.Serializer[Any]):
    name = s.CharField(help_text="Host, process id and a random part, as in an attempt's `worker`.")
    role = s.ChoiceField(ProcessRole.values)
    version = s.CharField()
    queues = s.ListField(child=s.CharField(), allow_null=True, help_text="`*` is all that are not dedicated.")
    running = s.IntegerField(allow_null=True, help_text="The runs that it held when it was last seen.")
    draining = s.BooleanField(help_text="It claims no more runs, and exits when its own have ended.")
    started_at = TimestampField()
    seen_at = TimestampField()

    def to_representation(self, instance: Process) -> dict[str, Any]:
        shown = super().to_representation(instance)
        if not self.context["request"].user.has_perm(VIEW_QUEUE):  # these tell of other teams' work
            shown.update(queues=None, running=None)
        return shown


@extend_schema_view(
    list=extend_schema(
        "list_processes",
        summary="List the live schedulers and workers",
        description=f"`queues` and `running` are null without the permission `{VIEW_QUEUE}`.",
    )
)
class ProcessViewSet(ListModelMixin, BaseViewSet):
    queryset = Process.objects.none()
    serializer_class = ProcessSerializer
    lookup_url_kwarg = "name"
    lookup_value_regex = r"[^/\x00]+"
    needs = {"list": VIEW_RUN, "drain": CHANGE_QUEUE}

    def get_queryset(self) -> QuerySet[Process]:
        return presence.live(clock.now())

    @extend_schema(
        "drain_process",
        [OpenApiParameter("name", str, "path")],
        summary="Drain a worker",
        request=None,
        responses={200: ProcessSerializer, 409: OpenApiResponse(description="It is a scheduler.")},
    )
    @action(["POST"], detail=True)
    def drain(self, request: Request, name: str) -> Response:
        """It claims no more runs, lets its own finish however long they take, and exits with 0."""
        self.read()
        try:
            return Response(self.get_serializer(operations.drain(self.caller(), name)).data)
        except Process.DoesNotExist:
            raise NotFound("No live process has that name. `GET processes/` lists them.") from None
