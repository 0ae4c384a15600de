"""`jobs/{id}/explain/`: why a job did or did not run at an instant."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiExample, OpenApiParameter, extend_schema, extend_schema_serializer
from rest_framework import serializers as s
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import explaining
from jobs.explaining.answer import VERDICTS
from jobs.models import Job
from jobs.people.roles import VIEW_JOB
from runs.api.base import BaseViewSet
from runs.api.filters import INVALID_TIME
from runs.api.serializers import RunSerializer
from runs.errors import Invalid
from runs.formats.validation import TimestampField

_EXAMPLE = {
    "verdict": "paused",
    "detail": "It fell in a pause. The job was paused by operator at 2027-01-30 17:12:40 UTC, with the "
    "reason “Database upgrade”. It was resumed by operator at 2027-01-31 10:03:11 UTC, without backfill.",
    "run": None,
}


@extend_schema_serializer(many=False)
class ExplanationSerializer(s.Serializer[Any]):
    verdict = s.ChoiceField(VERDICTS)
    detail = s.CharField()
    run = RunSerializer(allow_null=True)

    meanings = {
        "verdict": "The run's status, or why there is no run.",
        "detail": "The answer in sentences, for people. Its wording may change.",
        "run": "Null if there is none, or if you may not view runs.",
    }


class ExplainViewSet(BaseViewSet):
    serializer_class = ExplanationSerializer
    pagination_class = None  # type: ignore[assignment]
    needs = {"list": VIEW_JOB}

    def locate(self) -> None:
        self.job: Job = self.find(Job.objects.all(), f"job {self.kwargs['id']}", pk=self.kwargs["id"])

    def query_parameters(self) -> list[str]:
        return ["at"]

    @extend_schema(
        "explain_job",
        summary="Explain an instant",
        description="Whether the job ran at an instant and how that went, or why it did not run.",
        parameters=[
            OpenApiParameter("id", int, OpenApiParameter.PATH, description="The job's id."),
            OpenApiParameter(
                "at",
                OpenApiTypes.DATETIME,
                required=True,
                description="The instant, past or future. With no offset it is read in the job's zone.",
            ),
        ],
        responses=ExplanationSerializer,
        examples=[OpenApiExample("In a pause", _EXAMPLE, response_only=True)],
    )
    def list(self, request: Request, **_: Any) -> Response:
        try:
            at = TimestampField().to_internal_value(request.query_params.get("at"))
        except s.ValidationError:
            raise Invalid({"at": INVALID_TIME}) from None
        return Response(ExplanationSerializer(explaining.explain(self.caller(), self.job, at)).data)
