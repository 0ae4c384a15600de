"""`processes/`"""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers as s
from rest_framework.mixins import ListModelMixin

from runs import clock, presence
from runs.api.base import Resource
from runs.inputs import InstantField
from runs.models import Process
from runs.permissions import VIEW_QUEUE, VIEW_RUN
from runs.states import Role


class ProcessSerializer(s.Serializer[Any]):
    name = s.CharField(help_text="Host, process id and a random part, as in an attempt's `worker`.")
    role = s.ChoiceField(Role.values)
    version = s.CharField()
    queues = s.ListField(child=s.CharField(), allow_null=True, help_text="`*` is all.")
    running = s.IntegerField(allow_null=True, help_text="The runs that it held when it was last seen.")
    started_at = InstantField()
    seen_at = InstantField()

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
class Processes(ListModelMixin, Resource):
    queryset = Process.objects.none()
    serializer_class = ProcessSerializer
    needs = {"list": VIEW_RUN}

    def get_queryset(self) -> QuerySet[Process]:
        return presence.live(clock.now())
