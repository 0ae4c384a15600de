"""`alerts/` and `incidents/`"""

from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiExample, extend_schema, extend_schema_view
from rest_framework import serializers as s
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.alerts import listing, operations
from jobs.alerts.rules import EMPTY_RULES, AlertsSerializer
from jobs.definitions.redaction import visible_alerts
from jobs.models import Alert, AlertEvent, Channel, DeliveryStatus, Job
from jobs.people.roles import CHANGE_JOB, VIEW_JOB
from runs.access.callers import visible_to
from runs.api.base import BaseViewSet
from runs.api.filters import IdFilter
from runs.api.openapi.route_schema import TEAM_PARAMETER
from runs.api.serializers import TextOrNullField
from runs.db.paging import IdFinder, job_finder
from runs.formats.validation import StrictSerializer, TimestampField
from runs.models import Incident
from runs.models.states import Trouble

_DEFAULT = OpenApiExample(
    "Mail the team", {"on": ["failed", "missed"], "emails": ["oncall@example.com"]}, request_only=True
)


class AlertSerializer(s.Serializer[Any]):
    id = s.IntegerField()
    event = s.ChoiceField(AlertEvent.values)
    job = s.IntegerField(source="job_id", allow_null=True)
    run = s.IntegerField(source="run_id", allow_null=True)
    detail = s.CharField()
    channel = s.ChoiceField(Channel.values)
    to = s.CharField(source="place", help_text="The e-mail address, or the webhook's host.")
    status = s.ChoiceField(DeliveryStatus.values)
    tries = s.IntegerField()
    error = TextOrNullField(help_text="Of the latest try.")
    created_at = TimestampField()
    sent_at = TimestampField(allow_null=True)


class IncidentSerializer(s.Serializer[Any]):
    id = s.IntegerField()
    job = s.IntegerField(source="job_id")
    trouble = s.ChoiceField(Trouble.values)
    opened_at = TimestampField()
    count = s.IntegerField(help_text="The runs or fire times that it has taken in.")
    last_at = TimestampField()
    run = s.IntegerField(source="run_id", allow_null=True, help_text="The latest of them.")
    cause = s.CharField()


class TrialSerializer(StrictSerializer):
    job = s.IntegerField(min_value=1, max_value=2**63 - 1, allow_null=True, default=None)


class TrialSentSerializer(s.Serializer[Any]):
    count = s.IntegerField()


class OfJobFilter(django_filters.FilterSet):  # type: ignore[misc]
    job = IdFilter("job_id", min_value=1, max_value=2**63 - 1)

    class Meta:
        model = Incident
        fields = ()


class _OfTeams(ListModelMixin, BaseViewSet):
    filterset_class = OfJobFilter

    def get_queryset(self) -> QuerySet[Any]:
        return visible_to(super().get_queryset(), self.request.user)


class AlertFilter(OfJobFilter):
    class Meta:
        model = Alert
        fields = ()


@extend_schema_view(list=extend_schema("list_alerts", summary="List alerts, and whether they arrived"))
class AlertViewSet(_OfTeams):
    queryset = Alert.objects.all()
    serializer_class = AlertSerializer
    filterset_class = AlertFilter
    needs = {"list": VIEW_JOB, "default": VIEW_JOB, "put_default": CHANGE_JOB, "test": CHANGE_JOB}

    def finder(self) -> IdFinder | None:
        return listing.finder(self.request.user, self.filters())

    def query_parameters(self) -> list[str]:
        return super().query_parameters() if self.action == "list" else ["team"]

    def locate(self) -> None:
        named = self.action != "list" and self.request.query_params.get("team")
        self.within = {"team": self.find_team()} if named else {}

    @extend_schema(
        "get_default_alerts",
        [TEAM_PARAMETER],
        summary="Get a team's default alerts",
        responses=AlertsSerializer,
    )
    @action(["GET"], detail=False)
    def default(self, request: Request) -> Response:
        """They hold for each of its jobs whose `alerts` is null."""
        team = self.caller().team(request.query_params.get("team"))
        return Response(visible_alerts(request.user, operations.team_default(team.pk) or EMPTY_RULES))

    @extend_schema(
        "put_default_alerts",
        [TEAM_PARAMETER],
        summary="Set a team's default alerts",
        request=AlertsSerializer,
        responses=AlertsSerializer,
        examples=[_DEFAULT],
    )
    @default.mapping.put
    def put_default(self, request: Request) -> Response:
        """With no address, nobody is told."""
        return Response(
            operations.set_default(
                self.caller(), request.query_params.get("team"), self.read(AlertsSerializer)
            )
        )

    @extend_schema(
        "send_test_alert",
        [TEAM_PARAMETER],
        summary="Send a test alert",
        request=TrialSerializer,
        responses={202: TrialSentSerializer},
    )
    @action(["POST"], detail=False)
    def test(self, request: Request) -> Response:
        """To each address of the job, or else of the team's default. The list of alerts shows the outcome."""
        job_id = self.read(TrialSerializer)["job"]
        if job_id:
            self.find(Job.objects.only("pk"), f"job {job_id}", pk=job_id, **self.within)
        count = operations.send_test(self.caller(), request.query_params.get("team"), job_id)
        return Response({"count": count}, 202)


@extend_schema_view(list=extend_schema("list_incidents", summary="List the open incidents"))
class IncidentViewSet(_OfTeams):
    queryset = Incident.objects.all()
    serializer_class = IncidentSerializer
    needs = {"list": VIEW_JOB, "destroy": CHANGE_JOB}

    def finder(self) -> IdFinder | None:
        job_id = self.filters()["job"]
        return job_finder(self.get_queryset(), job_id) if job_id else None

    def locate(self) -> None:
        if self.detail:
            pk = self.kwargs["id"]
            self.incident: Incident = self.find(Incident.objects.all(), f"open incident {pk}", pk=pk)

    @extend_schema("dismiss_incident", summary="Dismiss an incident")
    def destroy(self, request: Request, **_: Any) -> Response:
        """Nobody is told. The job's next trouble opens a new one."""
        self.read()
        operations.dismiss(self.caller(), self.incident.job_id, self.incident.trouble)
        return Response(status=204)
