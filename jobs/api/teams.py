"""`teams/`: listing and adding teams."""

from typing import Any

from django.contrib.auth.models import Group
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema_view
from rest_framework import serializers
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.people import teams
from jobs.people.roles import VIEW_JOB
from runs.access.callers import teams_of
from runs.api.base import BaseViewSet
from runs.api.openapi.route_schema import route
from runs.errors import Forbidden

_NAME = OpenApiParameter("name", {"type": "string", "minLength": 1, "maxLength": 150}, "path")


class TeamSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()


@extend_schema_view(list=route("list_teams", "List your teams"))
class TeamViewSet(ListModelMixin, BaseViewSet):
    queryset = Group.objects.all()
    serializer_class = TeamSerializer
    lookup_url_kwarg = "name"
    lookup_value_regex = "[^/]+"
    action_permissions = {"list": VIEW_JOB, "retrieve": VIEW_JOB, "update": None}

    def get_queryset(self) -> QuerySet[Group]:
        return teams_of(self.request.user)

    def load_object(self) -> None:
        if self.action == "retrieve":
            self.team = self.team_or_404(self.kwargs["name"])
        elif self.action == "update" and not self.caller().unrestricted:
            raise Forbidden({"detail": "Only a superuser can add a team."})

    @route("get_team", "See whether a team is one of yours", [_NAME])
    def retrieve(self, request: Request, name: str) -> Response:
        return self.respond(self.team)

    @route(
        "put_team",
        "Add a team",
        [_NAME],
        request=None,
        responses={
            200: OpenApiResponse(TeamSerializer, "It already existed."),
            201: OpenApiResponse(TeamSerializer, "Created."),
        },
    )
    def update(self, request: Request, name: str) -> Response:
        """For superusers only. It changes nothing when repeated."""
        self.validate_body()
        team, created = teams.get_or_create(name)
        return self.respond(team, 201 if created else 200)
