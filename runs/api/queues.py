"""`queues/`. Queues belong to no team."""

from drf_spectacular.utils import OpenApiExample, OpenApiParameter, extend_schema_view
from rest_framework.exceptions import NotFound
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from runs.access.permissions import CHANGE_QUEUE, VIEW_QUEUE
from runs.api.base import BaseViewSet
from runs.api.openapi.route_schema import json_pattern, route
from runs.api.serializers import QueueSerializer
from runs.errors import Invalid
from runs.models import Queue
from runs.models.options import QUEUE_NAME, QUEUE_NAME_RULE
from runs.queue import operations

_NAME_PARAMETER = OpenApiParameter("name", str, "path", pattern=json_pattern(QUEUE_NAME))
_LIMIT_EXAMPLE = OpenApiExample("Limit it", {"max_running": 20, "max_per_second": 5}, request_only=True)
_PAUSE_EXAMPLE = OpenApiExample("Pause it", {"paused": True}, request_only=True)


@extend_schema_view(list=route("list_queues", "List the queues that have settings"))
class QueueViewSet(ListModelMixin, BaseViewSet):
    queryset = Queue.objects.all()
    serializer_class = QueueSerializer
    lookup_url_kwarg = "name"
    lookup_value_regex = "[^/]+"
    action_permissions = {"list": VIEW_QUEUE, "retrieve": VIEW_QUEUE, "update": CHANGE_QUEUE}

    @route("get_queue", "Get a queue's settings", [_NAME_PARAMETER])
    def retrieve(self, request: Request, name: str) -> Response:
        """Every valid name is a queue. By default it has no limits."""
        if not QUEUE_NAME.match(name):
            raise NotFound(f"No queue can have that name. {QUEUE_NAME_RULE}")
        return self.respond(Queue.objects.filter(name=name).first() or Queue(name=name))

    @route(
        "put_queue", "Pause or limit a queue", [_NAME_PARAMETER], examples=[_LIMIT_EXAMPLE, _PAUSE_EXAMPLE]
    )
    def update(self, request: Request, name: str) -> Response:
        """Changes only the settings given. Null removes a limit."""
        if self.body.pop("name", name) != name:
            raise Invalid({"name": "A queue cannot be renamed. Leave this out, or give the name in the URL."})
        queue, _ = operations.set_queue(self.caller(), name, self.body)
        return self.respond(queue)
