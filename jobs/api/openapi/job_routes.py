"""The OpenAPI description of each action of `JobViewSet`."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema

from jobs.api.openapi import examples
from jobs.api.serializers import (
    BackfilledSerializer,
    BackfillSerializer,
    JobSerializer,
    PauseSerializer,
    ResumeSerializer,
    RunNowSerializer,
)
from jobs.operations.create_edit import MAX_BULK_JOBS
from jobs.operations.manual_runs import MAX_REQUEST_KEY_LENGTH
from runs.api.openapi.error_schemas import ref
from runs.api.serializers import RunDetailSerializer

_IDS = OpenApiResponse(
    {"type": "array", "items": {"type": "integer", "format": "int64"}}, "Their ids, in order."
)
_REQUEST_KEY = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "maxLength": MAX_REQUEST_KEY_LENGTH},
    "header",
    description="Your own id for this request. Repeating it for the same job returns the first run.",
)
_REPLAYED = OpenApiParameter(
    "Idempotent-Replayed",
    str,
    "header",
    enum=["true"],
    description="The key was seen before.",
    response=[201],
)


def _responses(conflict: str, success: Any = JobSerializer, status: int = 200) -> dict[int, Any]:
    return {status: success, 409: OpenApiResponse(description=conflict)}


ACTIONS = {
    "list": extend_schema("list_jobs", summary="List jobs"),
    "create": extend_schema(
        "create_job",
        summary="Create a job",
        description="Give a `target`, and exactly one of `cron`, `every_seconds`, `run_at` and `depends_on`.",
        responses=_responses("The key is in use, by the job of this `id`.", status=201),
        examples=examples.JOBS,
    ),
    "bulk": extend_schema(
        "put_jobs",
        summary="Create or replace many jobs",
        description="Each is replaced if its key exists. All or nothing: errors are keyed by position.",
        request={
            "application/json": {"type": "array", "items": ref("JobRequest"), "maxItems": MAX_BULK_JOBS}
        },
        responses=_responses("A `version` is stale.", _IDS),
        examples=examples.MANY_JOBS,
    ),
    "retrieve": extend_schema("get_job", summary="Get a job"),
    "partial_update": extend_schema(
        "edit_job",
        summary="Edit a job",
        description="Changes the fields given. `target` and `alerts` are replaced whole, and naming one kind "
        "of schedule unsets the others.",
        responses=_responses("`version` is stale, the key is in use, or the job is cancelled."),
        examples=examples.EDITS,
    ),
    "destroy": extend_schema(
        "delete_job",
        summary="Delete a job",
        description="Its history is deleted too, in the background. To keep the history, cancel the job.",
        responses=_responses("Other jobs depend on it.", None, 204),
    ),
    "pause": extend_schema(
        "pause_job",
        summary="Pause a job",
        description="From then on, the schedule creates no runs. Retries and manual runs continue.",
        request=PauseSerializer,
        responses=_responses(
            "The job is cancelled; or, without `replace`, this would shorten its pause or change another's."
        ),
        examples=examples.PAUSES,
    ),
    "resume": extend_schema(
        "resume_job",
        summary="Resume a job",
        description="The job continues from its next future fire time.",
        request=ResumeSerializer,
        responses=_responses("The job is cancelled."),
        examples=examples.RESUMPTIONS,
    ),
    "cancel": extend_schema(
        "cancel_job",
        summary="Cancel a job",
        description="This is final. Waiting runs are cancelled; running ones finish, but are not retried.",
        request=None,
    ),
    "run": extend_schema(
        "run_job",
        [_REQUEST_KEY, _REPLAYED],
        summary="Run a job now",
        description="Creates a manual run with the job's current definition.",
        request=RunNowSerializer,
        responses={201: RunDetailSerializer},
        examples=examples.MANUAL_RUNS,
    ),
    "backfill": extend_schema(
        "backfill_job",
        summary="Run past fire times",
        description="Runs each fire time in the range that has no run, or a skipped or cancelled one.",
        request=BackfillSerializer,
        responses=BackfilledSerializer,
        examples=examples.BACKFILLS,
    ),
}
