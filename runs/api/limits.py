"""`limits/`: the limit keys that have unfinished runs."""

from typing import Any

from drf_spectacular.utils import extend_schema_view
from rest_framework import serializers
from rest_framework.mixins import ListModelMixin
from rest_framework.pagination import Cursor
from rest_framework.request import Request
from rest_framework.utils.urls import remove_query_param

from runs.access.permissions import VIEW_RUN
from runs.api.base import BaseViewSet
from runs.api.openapi.route_schema import route
from runs.api.pagination import CursorLinksPagination
from runs.formats.validation import NumberField
from runs.limits.usage import MAX_COUNTED, KeyPosition, Usage, key_usage
from runs.models import Run

_WHOSE = "The lowest among its running runs. If none is running, that of a waiting run."


class KeyUsageSerializer(serializers.Serializer[Any]):
    key = serializers.CharField()
    team = serializers.CharField()
    running = serializers.IntegerField()
    waiting = serializers.IntegerField(help_text=f"For the key or anything else. At most {MAX_COUNTED:,}.")
    waiting_capped = serializers.BooleanField(help_text="More runs are waiting than `waiting` says.")
    max_running = serializers.IntegerField(allow_null=True, help_text=_WHOSE)
    max_per_second = NumberField(allow_null=True, help_text=_WHOSE)


class KeyFilter(serializers.Serializer[Any]):
    team = serializers.CharField(required=False, help_text="A team's name.")
    key = serializers.CharField(required=False, help_text="A whole key.")


class KeyPagination(CursorLinksPagination):
    """Pages by team and key, since a key that is in use may have no row, and so no id."""

    page: list[Usage]

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        filters, size, cursor = view.filter_values(), self.get_page_size(request), self.decode_cursor(request)
        teams = view.caller().team_names_matching(filters["team"])
        after, reverse = (
            (KeyPosition.parse(str(cursor.position)), cursor.reverse) if cursor else (None, False)
        )
        found = key_usage(teams, size + 1, after, reverse=reverse, key=filters["key"])
        more, came = len(found) > size, cursor is not None
        self.has_next, self.has_previous = (came, more) if reverse else (more, came)
        self.page = found[:size][:: -1 if reverse else 1]
        self.base_url = request.build_absolute_uri()
        return self.page

    def is_position(self, text: str) -> bool:
        return KeyPosition.parse(text) is not None

    def get_next_link(self) -> str | None:
        return self._link(reverse=False) if self.has_next else None

    def get_previous_link(self) -> str | None:
        return self._link(reverse=True) if self.has_previous else None

    def _link(self, *, reverse: bool) -> str:
        if not self.page:  # The keys that were here have no runs left. Start again.
            return remove_query_param(str(self.base_url), self.cursor_query_param)
        edge = self.page[0 if reverse else -1]
        position: Any = str(KeyPosition(edge.team, edge.key))
        return self.encode_cursor(Cursor(0, reverse, position))


@extend_schema_view(
    list=route("list_limits", "List the limit keys that have unfinished runs, by team and key")
)
class LimitViewSet(ListModelMixin, BaseViewSet):
    queryset = Run.objects.none()  # The pagination reads the keys.
    serializer_class = KeyUsageSerializer
    filter_serializer = KeyFilter
    pagination_class: Any = KeyPagination
    action_permissions = {"list": VIEW_RUN}
