"""`queues/`. They are fleet-wide, so no team scopes them."""

from rest_framework.exceptions import NotFound
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from runs import operations
from runs.api.base import Resource
from runs.api.serializers import QueueSerializer
from runs.errors import Invalid
from runs.models import Queue

VIEW_QUEUE, CHANGE_QUEUE = "tickbook_runs.view_queue", "tickbook_runs.change_queue"


class Queues(ListModelMixin, Resource):
    queryset = Queue.objects.all()
    serializer_class = QueueSerializer
    lookup_url_kwarg = "name"
    lookup_value_regex = "[^/]+"
    needs = {"list": VIEW_QUEUE, "retrieve": VIEW_QUEUE, "update": CHANGE_QUEUE}

    def retrieve(self, request: Request, name: str) -> Response:
        if not operations.QUEUE_NAME.match(name):
            raise NotFound(f"No queue can have that name. {operations.QUEUE_NAME_RULE}")
        # A job may name any queue, so one without settings exists too.
        return Response(QueueSerializer(Queue.objects.filter(name=name).first() or Queue(name=name)).data)

    def update(self, request: Request, name: str) -> Response:
        if not isinstance(self.body, dict):
            raise Invalid({"detail": "Give a JSON object."})
        if self.body.pop("name", name) != name:
            raise Invalid(
                {"name": "A queue cannot be renamed. Leave this out, or say what the address says."}
            )
        queue, _ = operations.set_queue(self.caller(), name, self.body)
        return Response(QueueSerializer(queue).data)
