"""The five facts about an attempt, as the text that requests and commands are given."""

from datetime import UTC

from runs.protocol import ClaimedRun


def as_headers(work: ClaimedRun) -> dict[str, str]:
    headers = {
        "Idempotency-Key": work.context.idempotency_key,
        "Tickbook-Run-Id": str(work.run_id),
        "Tickbook-Scheduled-For": _fire_time(work),
        "Tickbook-Attempt": str(work.context.attempt),
    }
    if work.context.job_id is not None:
        headers["Tickbook-Job-Id"] = str(work.context.job_id)
    return headers


def as_environment(work: ClaimedRun) -> dict[str, str]:
    return {
        "TICKBOOK_IDEMPOTENCY_KEY": work.context.idempotency_key,
        "TICKBOOK_RUN_ID": str(work.run_id),
        "TICKBOOK_JOB_ID": "" if work.context.job_id is None else str(work.context.job_id),
        "TICKBOOK_SCHEDULED_FOR": _fire_time(work),
        "TICKBOOK_ATTEMPT": str(work.context.attempt),
    }


def _fire_time(work: ClaimedRun) -> str:
    return work.context.scheduled_for.astimezone(UTC).isoformat().replace("+00:00", "Z")
